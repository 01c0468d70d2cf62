"""A sweep of both key tasks on three hands, 480 trials (target: two cores give 1.7x one)"""

from itertools import count

from benchmarks.common import best, command, compare

FOLDERS = count()


def sweep(workers):
    tasks = ("--task", "keypress-ldr", "--task", "piano-seq")
    rigs = ("--rig", "sim-slim", "--rig", "sim-broad", "--rig", "sim-soft")
    options = ("--rounds", 4, "--seed", 1, "--workers", workers, "--output", next(FOLDERS))
    command("sweep", *tasks, *rigs, *options)


def main():
    compare(best({"two workers": lambda: sweep(2), "one worker": lambda: sweep(1)}, repeats=2), "s")
