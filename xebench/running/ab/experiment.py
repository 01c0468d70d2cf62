"""Starts, resumes or ends an experiment. Its folder holds ab.json and the run of each side."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from xebench.errors import InputError
from xebench.results.experiment import (
    FILE_NAME,
    LOG_NAME,
    Experiment,
    Metric,
    Side,
    mark_sides,
    read_experiment,
    write_experiment,
)
from xebench.results.finding import missing_recordings
from xebench.running import folder as folders
from xebench.running.ab.pairs import Pairs
from xebench.running.ab.turns import play_turns
from xebench.running.description import require_unchanged
from xebench.running.run import UserObjects, opened, reopened_store
from xebench.running.run_store import RunStore
from xebench.running.settings import Settings
from xebench.running.supervisor import Supervisor
from xebench.running.trial_log import Sink
from xebench.stopping.interrupts import Interrupts
from xebench.tasks import find_task


def start(
    sides: Mapping[str, Settings],
    metric: Metric,
    max_pairs: int,
    supervisor: Supervisor,
    sinks: Sequence[Sink] = (),
) -> None:
    """`sides` holds A and B by name. Their `output`, `run_id` and `seed` are the experiment's."""
    shared = next(iter(sides.values()))
    task = find_task(shared.task)
    folder = Path(shared.output, shared.run_id or f"ab-{folders.new_run_id()}")
    seed = secrets.randbits(31) if shared.seed is None else shared.seed
    a, b = (Side(name, f"{folder.name}-{secrets.token_hex(4)}") for name in sides)
    experiment = Experiment(metric=metric, max_pairs=max_pairs, seed=seed, sides=(a, b))
    runs = [
        msgspec.structs.replace(
            sides[side.name], output=str(folder), run_id=side.run_id, seed=seed, trials=max_pairs
        )
        for side in experiment.sides
    ]
    with (
        Interrupts() as interrupts,
        folders.created(folder),
        _removed_unless_begun(folder, supervisor),
        (folder / LOG_NAME).open("ab") as log,
        opened(runs, task, supervisor, interrupts, UserObjects(), log) as (body, policies),
        ExitStack() as stack,
    ):
        write_experiment(folder, experiment)
        pairs = Pairs(folder, experiment, [])
        for settings, (_, results) in zip(runs, policies, strict=True):
            stack.enter_context(folders.created(folder / results.run_id))
            results.settings, results.experiment = msgspec.to_builtins(settings), experiment
            pairs.stores.append(RunStore(folder / results.run_id, task, settings, results))
            pairs.stores[-1].save()
            stack.callback(pairs.stores[-1].flush)
        mark_sides(folder, experiment)
        play_turns(pairs, body, [p.host for p in policies], supervisor, interrupts, sinks)
        if pairs.over:
            pairs.unblind()


@contextmanager
def _removed_unless_begun(folder: Path, supervisor: Supervisor) -> Iterator[None]:
    """A start that fails leaves nothing behind, and shows what the policies printed."""
    try:
        yield
    finally:
        log = folder / LOG_NAME
        if log.exists() and not (folder / FILE_NAME).exists():
            if printed := log.read_text(errors="replace").strip():
                supervisor.tell(printed)
            log.unlink()
            folder.rmdir()


def resume(
    folder: Path, supervisor: Supervisor, sinks: Sequence[Sink] = (), unblind: bool = False
) -> None:
    """Play the pairs that are left. With `unblind`, end the experiment as it stands instead."""
    folder = folder.absolute()
    if not (folder / FILE_NAME).exists():
        raise InputError(f"{folder} has no {FILE_NAME}; give the folder of an experiment")
    with Interrupts() as interrupts, folders.locked(folder), ExitStack() as stack:
        experiment = read_experiment(folder)
        if experiment.outcome:
            mark_sides(folder, experiment)
            return
        stores = [stack.enter_context(reopened_store(folder / s.run_id)) for s in experiment.sides]
        mark_sides(folder, experiment)
        for store in stores:
            store.results.experiment = experiment
            for warning in missing_recordings(store.folder, store.results.trials):
                supervisor.warn(warning)
        pairs = Pairs(folder, experiment, stores)
        if unblind or pairs.over:
            pairs.catch_up()
        else:
            log = stack.enter_context((folder / LOG_NAME).open("ab"))
            runs = [store.settings for store in stores]
            body, policies = stack.enter_context(
                opened(runs, stores[0].task, supervisor, interrupts, UserObjects(), log)
            )
            for store, policy in zip(stores, policies, strict=True):
                require_unchanged(folder, store.results, policy.results)
                stack.callback(store.flush)
            pairs.catch_up()
            play_turns(pairs, body, [p.host for p in policies], supervisor, interrupts, sinks)
        if unblind or pairs.over:
            pairs.unblind()
