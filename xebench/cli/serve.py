"""xebench serve"""

import shlex
import threading
from pathlib import Path

import click

from xebench.cli.output import Output, with_output
from xebench.errors import InputError
from xebench.loading import setting
from xebench.policies.serving.lerobot_files import find_checkpoint, training_map
from xebench.spaces.policy_map import read_policy_map

LOOPBACK = "127.0.0.1"


@click.command()
@click.argument("checkpoint", type=Path)
@click.option(
    "--policy-map",
    "map_names",
    multiple=True,
    metavar="FILE",
    help="A map that runs may use. Repeat for more. [default: that of the training dataset]",
)
@click.option(
    "--host",
    default=LOOPBACK,
    help="Any other host needs XEBENCH_POLICY_API_KEY at both ends.",
    show_default=True,
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="0 takes a free one.",
)
@click.option("--device", help="Such as cpu or cuda. [default: the checkpoint's, if it is here]")
@with_output
def command(
    out: Output,
    /,
    checkpoint: Path,
    map_names: tuple[str, ...],
    host: str,
    port: int,
    device: str | None,
) -> None:
    """Serve a LeRobot checkpoint to --policy remote. Run it where LeRobot is installed.

    CHECKPOINT is one checkpoint's folder, or a training's output folder for its last one. Without
    a terminal, `url`, `model` and `checkpoint` are printed as JSON once the server listens.
    """
    key = (setting("POLICY_API_KEY") or "").strip()
    if host not in (LOOPBACK, "localhost") and not key:
        raise InputError(f"anyone could use --host {host}; set XEBENCH_POLICY_API_KEY at both ends")
    folder = find_checkpoint(checkpoint)
    maps = {name: read_policy_map(name) for name in map_names or [str(training_map(folder))]}

    from xebench.policies.serving.lerobot_checkpoint import LeRobotCheckpoint
    from xebench.policies.serving.websocket import serving

    loaded = LeRobotCheckpoint(folder, device)
    for name, policy_map in maps.items():
        loaded.check(policy_map, name)
    with serving(loaded, list(maps.values()), host, port, key) as url:
        out.document({"url": url, "model": loaded.model, "checkpoint": loaded.sha256})
        options = ["--policy", "remote", "--policy-url", url, "--policy-map", next(iter(maps))]
        out.say(f"Serving {loaded.model} {loaded.sha256[:12]} until Ctrl-C. In another terminal:")
        out.say(f"xebench run --task TASK --rig RIG {shlex.join(options)}")
        threading.Event().wait()
