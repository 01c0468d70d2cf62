"""The report: one HTML file that needs no script, no network and no other file."""

import os
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import jinja2

from xebench import __version__
from xebench.errors import InputError
from xebench.files import replacing
from xebench.results import wording
from xebench.results.cohorts.cells import Cell, pool
from xebench.results.cohorts.cohort import (
    Cohort,
    adapters_of,
    build_cohort,
    conditions_order,
    without_needless_mocks,
)
from xebench.results.cohorts.figures import Comparison, Summary
from xebench.results.cohorts.manifest import Selection
from xebench.results.experiment import membership_of
from xebench.results.finding import Finding, finding_between
from xebench.results.fit import fit_of
from xebench.results.marks import operator_marks
from xebench.results.paper.svg import SvgCharts
from xebench.results.publishing.privacy import public_text
from xebench.results.record import TrialResult, recording_path
from xebench.results.reporting import charts, panels
from xebench.results.reporting.pictures import Picture, picture_at
from xebench.results.reporting.sensitivity import sensitivities
from xebench.results.reporting.timeline import Timeline, read_timeline
from xebench.results.runs import NOT_REAL, Conditions, LeftOut, Run, seconds
from xebench.tasks import Task, find_task, task_names
from xebench.tasks.task import FINGERS

_SIGNATURE = b'<meta name="generator" content="xebench'


class Row(NamedTuple):
    """One trial in the report, with its timeline or the reason that it has none."""

    trial: TrialResult
    timeline: Timeline | None = None
    problem: str | None = None
    picture: Picture | None = None
    """Of a failure's deciding moment."""


@dataclass
class Section:
    """The part of the report for trials that were measured under the same conditions."""

    conditions: Conditions
    summaries: list[Summary]
    comparison: Comparison | None
    cells: list[Cell]
    runs: list[tuple[Run, list[Row]]] = field(default_factory=list)
    touches: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    task: Task | None = None

    @property
    def has_tray(self) -> bool:
        """Whether some timeline shows an arm or a tray."""
        lines = (row.timeline for _, rows in self.runs for row in rows if row.timeline)
        return any("in tray" in line.stretches or line.stretches.get("arm") for line in lines)

    @property
    def dates(self) -> str:
        """The days on which its first and last runs began."""
        days = sorted({run.date[:10] for run, _ in self.runs if run.date})
        return " to ".join(days[:1] + days[1:][-1:])

    @property
    def uncounted(self) -> int:
        """How many trials its charts take in that σ does not."""
        counted = (body for summary in self.summaries for body in summary.bodies)
        drawn = sum(len(cell.trials) for cell in self.cells)
        return drawn - sum(body.valid_trials + body.invalid_trials for body in counted)

    @property
    def bodies(self) -> list[str]:
        return sorted({body.body for summary in self.summaries for body in summary.bodies})


class Report(NamedTuple):
    """What a written report shows."""

    cohort: Cohort
    no_timeline: list[str]
    """Why a recording could not be drawn, for each such trial. These trials still count."""
    cameras: list[str]
    """The topics whose pictures it holds."""
    svg_files: list[Path]
    findings: list[Finding]
    only_drawn: list[LeftOut]
    """What the cohort leaves out of σ, but the charts take in."""
    left_out: list[LeftOut]
    """What is in neither."""


def write_report(
    selection: Selection, path: Path, task: Task | None = None, svg_folder: Path | None = None
) -> Report:
    """Write the page, and return what it shows.

    `task` is a custom task that is not installed, by which deciding events can be found. With
    `svg_folder`, each chart is also written there.
    """
    _refuse_foreign(path)
    cohort = build_cohort(selection)
    sections = _sections(selection, cohort, task)
    findings = _findings(selection.runs)
    drawn = {run.name for section in sections for run, _ in section.runs}
    only_drawn: list[LeftOut] = []
    left_out: list[LeftOut] = []
    for item in cohort.left_out:
        (only_drawn if item.path in drawn and item.kind != "same_seed" else left_out).append(item)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    local, public = _local(selection), public_text(selection.runs)
    environment.finalize = lambda x: public(x.replace(local, "")) if type(x) is str else x
    environment.globals |= {"wording": wording, "charts": charts, "panels": panels}
    environment.globals |= {"seconds": seconds, "NOT_REAL": NOT_REAL, "FINGERS": FINGERS}
    environment.globals |= {"adapters_of": adapters_of, "operator_marks": operator_marks}
    environment.globals["svg"] = svg = SvgCharts(public)
    environment.filters["wrong_fingers"] = panels.wrong_fingers
    environment.globals["sensitivities"] = sensitivities(cohort.summaries)
    environment.filters["fit_of"] = fit_of
    page = environment.get_template("report.html").render(
        sections=sections,
        findings=findings,
        only_drawn=only_drawn,
        left_out=left_out,
        version=__version__,
    )
    svg_files = svg.write(svg_folder) if svg_folder else []
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")
    rows = [row for section in sections for _, own in section.runs for row in own]
    cameras = sorted({row.picture.topic for row in rows if row.picture})
    problems = [row.problem for row in rows if row.problem]
    return Report(cohort, problems, cameras, svg_files, findings, only_drawn, left_out)


def _findings(runs: list[Run]) -> list[Finding]:
    """The outcome of each experiment whose two sides are both among the runs."""
    sides: defaultdict[Hashable, dict[int, Path]] = defaultdict(dict)
    for run in runs:
        if found := membership_of(run.path):
            sides[found.experiment.sides][found.side] = Path(run.name)
    findings = (finding_between(both[0], both[1]) for both in sides.values() if len(both) == 2)
    return list(filter(None, findings))


def _local(selection: Selection) -> str:
    """The start of every absolute path to a run, which the page leaves off."""
    paths = [run.name for run in selection.runs] + [item.path for item in selection.left_out]
    parents = [Path(path).parent for path in paths if Path(path).is_absolute()]
    common = os.path.commonpath(parents).rstrip("/") if parents else ""
    return f"{common}/" if common else ""


def _refuse_foreign(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            if _SIGNATURE in file.read(1000):
                return
    if path.exists():
        raise InputError(f"{path} exists and is no xebench report; choose another --output")


def _sections(selection: Selection, cohort: Cohort, given: Task | None) -> list[Section]:
    """Unlike σ, the charts take in partial rounds, so that a short run can be looked at."""
    by_conditions: defaultdict[Conditions, list[Cell]] = defaultdict(list)
    for cell in pool(without_needless_mocks(selection.runs)[0], whole_rounds=False)[0]:
        by_conditions[cell.key.conditions].append(cell)
    sections = []
    for conditions in sorted(by_conditions, key=conditions_order):
        section = Section(
            conditions,
            [summary for summary in cohort.summaries if summary.conditions == conditions],
            next((c for c in cohort.comparisons if c.conditions == conditions), None),
            sorted(by_conditions[conditions], key=panels.cell_name),
        )
        task = given if given and given.id == conditions.task else None
        if not task and conditions.task in task_names():
            task = find_task(conditions.task)
        section.task = task
        for cell in section.cells:
            _add_trials(section, cell, task)
        sections.append(section)
    return sections


def _add_trials(section: Section, cell: Cell, task: Task | None) -> None:
    counted = set(map(id, cell.valid))
    touches = section.touches.setdefault(panels.cell_name(cell), [])
    for run in cell.runs:
        rows = [_row(run, trial, task) for trial in run.trials]
        section.runs.append((run, rows))
        for row in rows:
            if row.timeline and id(row.trial) in counted:
                touches += row.timeline.touch_and_velocity


def _row(run: Run, trial: TrialResult, task: Task | None) -> Row:
    if not trial.mcap:
        return Row(trial)
    try:
        path = recording_path(run.folder, trial)
        timeline = read_timeline(path, task)
        failed = not trial.success and (not trial.invalid or trial.excused_verdict is False)
        picture = picture_at(path, timeline.deciding_s or 0) if failed else None
    except InputError as error:
        return Row(trial, problem=str(error))
    timeline.deciding_s = seconds(trial) or timeline.deciding_s
    return Row(trial, timeline, picture=picture)
