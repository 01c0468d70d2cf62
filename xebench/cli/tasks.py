"""xebench tasks"""

import click

from xebench.cli.output import Output, with_output
from xebench.tasks import find_task, task_names


@click.command()
@with_output
def command(out: Output) -> None:
    tasks = [find_task(name) for name in task_names()]
    if out.asked_for_json:
        keys = ("id", "description", "instruction", "limit_s", "round_trials", "objects")
        out.document({"tasks": [{key: getattr(task, key) for key in keys} for task in tasks]})
        return
    for task in tasks:
        out.write(
            f"{task.id}: {task.description} ({task.round_trials} trials, {task.limit_s:g} s)\n"
        )
