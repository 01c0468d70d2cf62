"""ab.json: the design of a blind experiment between two policies, and in the end its outcome."""

import hashlib
import shlex
from codecs import BOM_UTF8
from contextlib import suppress
from os.path import realpath
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec

from xebench.errors import InputError
from xebench.files import read_bytes, read_versioned_json, write_json
from xebench.results.stats import Interval

FORMAT = 1
FILE_NAME = "ab.json"
_RESULTS_NAME = "results.json"
LOG_NAME = "policies.log"
"""What the policies print, and why one was not ready, which would give them away."""
BLIND_NAME = "blind.txt"
"""Stands in each side's folder until the unblinding, so that even a damaged copy is blind."""
DEFAULT_MAX_PAIRS = 100
MOST_PAIRS = 10_000

Metric = Literal["success", "time"]


class Side(msgspec.Struct, frozen=True):
    """One of the two policies, and its run."""

    name: str
    run_id: Annotated[str, msgspec.Meta(pattern=r"^[^./\x00][^/\x00]*$")]
    """The name of its folder within the experiment's. It says nothing of the policy."""


class Outcome(msgspec.Struct, frozen=True, kw_only=True):
    """What an experiment found. It is stored at the unblinding, and never computed again."""

    winner: str | None
    pairs: int
    """The pairs that the decision rests on."""
    void_pairs: int
    half_pair: bool = False
    """Whether it was ended after the first trial of a further pair, which counts as neither."""
    unit: Literal["points", "s"]
    difference: float | None
    """A less B, in success or in mean time to success."""
    interval: Interval
    conclusion: str
    labels: list[str]


class Experiment(msgspec.Struct, kw_only=True):
    """Two policies, A and B, that take turns on one body."""

    format: int = FORMAT
    metric: Metric
    max_pairs: Annotated[int, msgspec.Meta(ge=1, le=MOST_PAIRS)]
    seed: int
    sides: tuple[Side, Side]
    outcome: Outcome | None = None
    """None while the experiment is blind."""

    def side_at(self, turn: int) -> int:
        """Which side, 0 or 1, plays a trial. Turns count from 0, and each pair has two."""
        pair, place = divmod(turn, 2)
        return (hashlib.sha256(f"order/{self.seed}/{pair}".encode()).digest()[0] + place) % 2


def read_experiment(folder: Path) -> Experiment:
    return read_versioned_json(folder / FILE_NAME, Experiment, FORMAT)


def write_experiment(folder: Path, experiment: Experiment) -> None:
    write_json(folder / FILE_NAME, experiment)


def is_experiment(folder: Path) -> bool:
    return (folder / FILE_NAME).is_file()


def mark_sides(folder: Path, experiment: Experiment) -> None:
    """Make the folder of each side say whether the experiment is still blind."""
    for mark in (folder / side.run_id / BLIND_NAME for side in experiment.sides):
        if not experiment.outcome:
            mark.write_text("This run is a side of an experiment that is still blind.\n")
        elif mark.exists():
            mark.unlink()


class Membership(NamedTuple):
    """A run's place in an experiment."""

    experiment: Experiment
    side: int
    """0 for A, and 1 for B."""
    folder: Path
    """The experiment's folder. For a side that was taken out, it is where that used to be."""
    taken_out: bool


class _Place(msgspec.Struct):
    directory: str = "."
    output: str = ""


class _OwnWord(msgspec.Struct):
    """The fields of results.json that tell whether its run is a side."""

    run_id: str = ""
    experiment: Experiment | None = None
    settings: _Place | None = None


def membership_of(run: Path) -> Membership | None:
    """The experiment that a run's folder or results file is a side of, wherever it is now."""
    return _membership(*_folder_and_file(run))


def _membership(folder: Path, file: Path) -> Membership | None:
    if found := _listed_in(folder.parent, folder.name, taken_out=False):
        return found
    own = _OwnWord()
    with suppress(InputError, msgspec.DecodeError, ValueError, RecursionError):
        own = msgspec.json.decode(read_bytes(file).removeprefix(BOM_UTF8), type=_OwnWord)
    if own.settings is None:
        return None
    home = Path(own.settings.directory, own.settings.output)
    if own.experiment:
        return _among_sides(own.experiment, own.run_id, home, taken_out=True)
    with suppress(InputError, OSError):  # The first sides that were stored hold no copy.
        return _listed_in(home, own.run_id, taken_out=True)
    return None


def _folder_and_file(run: Path) -> tuple[Path, Path]:
    run = Path(realpath(run))
    is_file = run.name == _RESULTS_NAME or run.is_file()
    return (run.parent, run) if is_file else (run, run / _RESULTS_NAME)


def _listed_in(folder: Path, run_id: str, taken_out: bool) -> Membership | None:
    if not is_experiment(folder):
        return None
    return _among_sides(read_experiment(folder), run_id, folder, taken_out)


def _among_sides(
    experiment: Experiment, run_id: str, folder: Path, taken_out: bool
) -> Membership | None:
    ids = [side.run_id for side in experiment.sides]
    return Membership(experiment, ids.index(run_id), folder, taken_out) if run_id in ids else None


def is_blind_side(run: Path) -> bool:
    """Whether a run is a side of an experiment that is still blind, so that nothing may show its
    policy or its verdicts. An experiment that cannot be read counts as blind.
    """
    folder, file = _folder_and_file(run)
    try:
        found = _membership(folder, file)
    except InputError:
        return True
    if found and not found.taken_out:
        return found.experiment.outcome is None
    marked = (folder / BLIND_NAME).is_file()
    return marked or bool(found and found.experiment.outcome is None)


def refuse_blind_side(run: Path) -> None:
    if not is_blind_side(run):
        return
    shown = run.parent if run.name == _RESULTS_NAME else run
    folder = _folder_and_file(run)[0].parent
    if not is_experiment(folder):
        raise InputError(
            f"{shown} was taken out of an experiment that was still blind; with both sides in "
            "its folder, finish that with `xebench ab --resume`, and use the side there"
        )
    raise InputError(
        f"{shown} is a side of an experiment that is still blind; finish that with "
        f"`xebench ab --resume {shlex.quote(str(folder))}`, or add --unblind to end it now"
    )


def refuse_blind_trial(recording: Path) -> None:
    refuse_blind_side(Path(realpath(recording)).parent)
