"""xebench calibrate tray"""

import re
import shutil
from pathlib import Path

import click

from xebench.calibration.tray import Corners, calibrate, survey_tray
from xebench.calibration.tray_camera import Staged, depth_camera, preview, take_reading
from xebench.cli.output import Output, with_output
from xebench.cli.terminal import Terminal
from xebench.errors import Halt, InputError
from xebench.files import replacing, write_json
from xebench.models import Event
from xebench.rig.assembly import Assembly
from xebench.rig.devices import Device
from xebench.tasks.pick_place import TASK, TRAY_WALL_HEIGHT
from xebench.tasks.tray_view import TrayCalibration

_EXAMPLE = "158,166 279,166 269,296 119,296"


@click.command()
@click.option("--rig", required=True, metavar="NAME|FILE", help="The rig.")
@click.option("--emulate", is_flag=True, help="Rehearse with an emulated camera.")
@click.option("--camera", metavar="NAME", help="The depth camera, if the rig has several.")
@click.option(
    "--corners",
    metavar="PIXELS",
    help=f"The inside corners of the top of the walls, as in '{_EXAMPLE}'. By default it asks.",
)
@click.option(
    "--wall-height",
    type=float,
    default=TRAY_WALL_HEIGHT,
    show_default=True,
    help="In m, above the tray's floor.",
)
@with_output
def command(
    out: Output,
    rig: str,
    emulate: bool,
    camera: str | None,
    corners: str | None,
    wall_height: float,
) -> None:
    if not 0 <= wall_height <= 0.08:
        raise InputError(f"--wall-height is in metres, from 0 to 0.08, not {wall_height:g}")
    given = _parse(corners) if corners else None
    assembly = Assembly(rig, TASK.id, emulate=emulate)
    record = assembly.bench.record("tray")
    picture = record.with_suffix(".png")
    with depth_camera(assembly, camera) as device:
        calibration = _Procedure(device, picture, wall_height).run(given)
    previous = record.with_suffix(".json.old") if record.exists() else None
    if previous:
        shutil.copyfile(record, previous)
    write_json(record, calibration)
    length, width = calibration.size
    by_colour = calibration.empty_colour is not None
    out.document(
        {
            "record": record,
            "previous": previous,
            "preview": picture,
            "size_m": calibration.size,
            "signals_cm2": calibration.signals,
            "threshold_cm2": calibration.threshold,
            "uses_colour": by_colour,
        }
    )
    title = f"A {100 * length:.1f} × {100 * width:.1f} cm tray, seen by depth"
    rows = [*calibration.signals.items(), ("threshold", calibration.threshold)]
    out.table(["Object", "Signal (cm²)"], rows, title + " and colour" * by_colour)
    out.say(f"Wrote {record}" + (f"; the one before it is now {previous}" if previous else ""))


def _parse(text: str) -> Corners:
    numbers = re.findall(r"[^\s,;()\[\]]+", text)
    if len(numbers) != 8 or not all(re.fullmatch(r"[0-9]+(\.[0-9]*)?", n) for n in numbers):
        raise InputError(f"the corners are four pairs of pixels, as in '{_EXAMPLE}'")
    return [(float(u), float(v)) for u, v in zip(numbers[::2], numbers[1::2], strict=True)]


class _Procedure:
    def __init__(self, camera: Device, picture: Path, wall_height: float) -> None:
        self._camera, self._picture, self._wall_height = camera, picture, wall_height
        self._terminal = Terminal(listen=False)

    def run(self, corners: Corners | None) -> TrayCalibration:
        empty = self._read(None)
        self._show(empty, None)
        if isinstance(self._camera, Staged):
            corners = corners or self._camera.corners()
            self._show(empty, survey_tray(empty, corners, self._wall_height).corners)
        else:
            corners = self._agree(empty, corners)
        objects: dict[str, list[Event]] = {}
        for name in TASK.objects:
            while name not in objects:
                reading = self._read(name)
                try:
                    calibrate(empty, {name: reading}, corners, self._wall_height)
                    objects[name] = reading
                except Halt as error:
                    if isinstance(self._camera, Staged):
                        raise
                    self._terminal.warn(f"{error}. Ctrl-C gives up")
        return calibrate(empty, objects, corners, self._wall_height)

    def _read(self, name: str | None) -> list[Event]:
        if not isinstance(self._camera, Staged):
            step = f"Put only the {name} in the middle of the tray" if name else "Empty the tray"
            self._terminal.ask(f"{step}, keep hands and the arm away from it, and press Enter.")
        return take_reading(self._camera, name)

    def _agree(self, empty: list[Event], corners: Corners | None) -> Corners:
        """Ask for the corners until the person is content with the outline."""
        question = (
            f"Open {self._picture}, and type the four inside corners of the top of the tray's "
            f"walls, as in {_EXAMPLE}:"
        )
        while True:
            try:
                corners = corners or _parse(self._terminal.ask(question))
                survey = survey_tray(empty, corners, self._wall_height)
            except InputError as error:
                self._terminal.warn(str(error))
            else:
                self._show(empty, survey.corners)
                size = " × ".join(f"{100 * side:.1f}" for side in survey.size)
                if self._terminal.confirm(
                    f"That is {size} cm inside. Does the outline in {self._picture} fit?"
                ):
                    return corners
            corners = None

    def _show(self, empty: list[Event], corners: Corners | None) -> None:
        self._picture.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self._picture) as scratch:
            scratch.write_bytes(preview(empty, corners))
