"""xebench calibrate tray"""

import shutil

import click

from xebench.cli.output import Output, with_output
from xebench.errors import InputError
from xebench.files import write_json
from xebench.rig.assembly import Assembly
from xebench.tasks.pick_place import TASK, TRAY_WALL_HEIGHT

EXAMPLE = "158,166 279,166 269,296 119,296"


@click.command()
@click.option("--rig", required=True, metavar="NAME|FILE", help="The rig.")
@click.option("--emulate", is_flag=True, help="Rehearse with an emulated camera.")
@click.option("--camera", metavar="NAME", help="The depth camera, if the rig has several.")
@click.option(
    "--corners",
    metavar="PIXELS",
    help=f"The inside corners of the top of the walls, as in '{EXAMPLE}'. By default it asks.",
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
    # These need OpenCV, and --help must not.
    from xebench.calibration.tray_camera import depth_camera
    from xebench.cli.tray_steps import TrayProcedure, parse_corners

    if not 0 <= wall_height <= 0.08:
        raise InputError(f"--wall-height is in metres, from 0 to 0.08, not {wall_height:g}")
    given = parse_corners(corners) if corners else None
    assembly = Assembly(rig, TASK.id, emulate=emulate)
    record = assembly.bench.record("tray")
    picture = record.with_suffix(".png")
    with depth_camera(assembly, camera) as device:
        calibration = TrayProcedure(device, picture, wall_height).run(given)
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
