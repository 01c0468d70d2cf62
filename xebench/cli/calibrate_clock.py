"""xebench calibrate clock"""

import secrets
import shlex
import time
from pathlib import Path
from typing import Any

import click

from xebench.calibration.rig_task import assemble, for_calibrating
from xebench.calibration.session_file import (
    Written,
    existing_session,
    require_replaceable,
    write_calibration,
)
from xebench.calibration.tapping import Tapping
from xebench.cli.output import Output, with_output
from xebench.cli.terminal import Terminal, view_option
from xebench.errors import Halt, InputError
from xebench.rig.assembly import Assembly
from xebench.running.open_adapter import open_adapter
from xebench.running.settings import Settings
from xebench.stopping.interrupts import Interrupts
from xebench.tasks import find_task, keypress


@click.command()
@click.option("--rig", metavar="NAME|FILE", help="The rig that makes the contacts.")
@click.option("--adapter", metavar="MODULE:FACTORY", help="Or your own body.")
@click.option("--from", "source", type=Path, metavar="MCAP", help="Or a recording of contacts.")
@click.option("--output", type=Path, default="session.json", show_default=True, metavar="FILE")
@click.option("--emulate", is_flag=True, help="Rehearse the rig against emulators.")
@click.option("--task", help="[default: the first that the rig's devices suit]")
@click.option("--by", type=click.Choice(["hand", "person"]), help="Who taps. [default: hand]")
@click.option("--skip", multiple=True, metavar="CHANNEL", help="Leave out one that sees nothing.")
@click.option(
    "--max-residual-ms",
    type=click.FloatRange(0, 1000, min_open=True),
    help="[default: 10 for a delay, 20 for a contact offset, or half a sample period]",
)
@view_option
@with_output
def command(
    out: Output,
    /,
    source: Path | None,
    output: Path,
    skip: tuple[str, ...],
    max_residual_ms: float | None,
    **live: Any,
) -> None:
    if [source, live["rig"], live["adapter"]].count(None) != 2:
        raise InputError("give one of --rig, --adapter and --from")
    if source and (unused := [name for name, given in live.items() if given]):
        raise InputError(f"--from reads a finished recording; drop --{unused[0]}")
    if max_residual_ms is not None and not max_residual_ms > 0:
        raise InputError("--max-residual-ms must be a number above 0")
    session = existing_session(output)
    source = source or _record(output, session, skip, **live)
    try:
        written = write_calibration(source, output, skip, max_residual_ms)
    except Halt as refusal:
        kept = f"{output} is unchanged" if session else "Nothing was written"
        again = shlex.join(["--from", str(source)])
        raise Halt(f"{refusal}. {kept}, and {again} computes it again") from None
    _show(out, output, source, written)


def _record(
    output: Path,
    session: dict[str, Any],
    skip: tuple[str, ...],
    rig: str | None,
    adapter: str | None,
    emulate: bool,
    task: str | None,
    by: str | None,
    view: int | None,
) -> Path:
    settings = Settings(task=task or keypress.TASK.id, rig=rig, adapter=adapter, emulate=emulate)
    settings.check()
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    path = output.with_name(f"{output.stem}.{stamp}-{secrets.token_hex(2)}.mcap")
    own, by_person = adapter not in (None, "mock"), by == "person"
    # A user's adapter has no stop, and may read the terminal itself. A person ends with Enter.
    with Interrupts() as interrupts, Terminal(listen=not own or by_person, view=view) as terminal:
        if by_person and not terminal.present:
            raise Halt("--by person needs a person at a terminal")
        terminal.show_status(can_stop=not own)
        if terminal.present:
            terminal.tell(f"{'Ctrl-C' if own else 'Space'} stops the robot.")
        found = find_task(settings.task)
        tapping = Tapping(path, found, terminal, interrupts, by_person, skip)
        if own:
            body = interrupts.blocking(open_adapter, settings, found, session, terminal)
            tapping.on_adapter(body, session)
            return path
        assembly, tapping.task = assemble(
            lambda each: Assembly(
                rig or "mock", each, emulate=emulate, realtime=by_person, operator=terminal
            ),
            task,
        )
        tapping.task = for_calibrating(assembly, tapping.task)
        require_replaceable(output, assembly.origin)
        terminal.show_rig(assembly)
        interrupts.blocking(assembly.connect)
        try:
            tapping.on_rig(assembly)
        finally:
            assembly.close()
        interrupts.check()
    return path


def _show(out: Output, output: Path, source: Path, written: Written) -> None:
    session, sync = written.session, written.session.sync
    out.document(
        {
            "output": output,
            "recording": source,
            "earlier": written.earlier,
            "calib_id": session.calib_id,
            "hardware": session.hardware,
            "sync": sync,
        }
    )
    rows = []
    for name, found in sync.measured_by_channel.items():
        figures = [
            f"{sync.offset_ms_by_channel[name]:.1f} ± {found.bound_ms:.1f}",
            f"{sync.residual_ms_by_channel[name]:.1f}",
        ]
        shown = [None, None] if found.kind == "reference" else figures
        kind = found.kind.replace("_", " ")
        rows.append([name, kind, *shown, found.clock_error_ms, found.contacts])
    headers = ["Channel", "Figure", "Offset", "Residual", "Clock error", "Contacts"]
    out.table(headers, rows, f"{session.calib_id} (times in ms, 95% bounds)")
    if any(found.kind == "contact_offset" for found in sync.measured_by_channel.values()):
        out.say("A contact offset includes key travel, so latency is not corrected with it.")
    if sync.measured_from.left_out:
        out.say(f"Not measured, so not corrected: {', '.join(sync.measured_from.left_out)}.")
    if sync.measured_from.origin not in (None, "real"):
        out.say(f"The body was not real (origin: {sync.measured_from.origin}).", "bold yellow")
    out.say(f"It was computed from the recording {source}.")
    if written.earlier:
        out.say(f"The earlier file is kept as {written.earlier}.")
    options = ["--calib-id", str(session.calib_id), "--session-metadata", str(output)]
    out.say(f"Next: add {shlex.join(options)} to `xebench run`")
