"""What a sweep is to run. Stored in sweep.json for `--resume`."""

import hashlib
import re
import shlex
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from xebench.errors import InputError, UnknownName
from xebench.files import read_versioned_json
from xebench.results.runs import SWEEP_FILE
from xebench.rig.file import find_rig, read_rig
from xebench.running.settings import Settings
from xebench.scenes import INFERENCE_DELAY, UNITS, parse_setting
from xebench.spaces.policy_map import read_policy_map
from xebench.tasks import find_task

FORMAT = 1
FILE_NAME = SWEEP_FILE
MAX_ROUNDS = 100_000
"""In one sweep, over all bodies, policies and tasks."""


class Job(NamedTuple):
    """One round of one body, policy and task. It becomes one run."""

    cell: str
    number: int
    settings: Settings

    @property
    def run_id(self) -> str:
        return f"{self.cell}_round-{self.number}"


class Plan(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The bodies, policies, tasks and rounds of a sweep."""

    format: int = FORMAT
    tasks: list[str] = []
    rigs: list[str] = []
    adapters: list[str] = []
    policies: list[str] = msgspec.field(default_factory=lambda: ["scripted"])
    policy_map: str | None = None
    """For the bodies that have none in `body_maps`."""
    body_maps: dict[str, str] = {}
    """Policy maps by body, as it is written in `rigs` or `adapters`."""
    scenes: Literal["protocol", "wide"] | None = None
    cameras: bool = False
    vary: str | None = None
    """One setting of the scenes with its values, as `NAME=VALUE,VALUE`."""
    rounds: Annotated[int, msgspec.Meta(ge=1)] = 2
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
    directory: str = msgspec.field(default_factory=lambda: str(Path.cwd()))
    """Where relative paths and factories are found."""

    def jobs(self) -> list[Job]:
        """Round by round, so that a wrong combination shows early. Within a round the longest
        task comes first, so that the workers finish together.
        """
        bodies = [{"rig": rig} for rig in dict.fromkeys(self.rigs)]
        bodies += [{"adapter": adapter} for adapter in dict.fromkeys(self.adapters)]
        variations = self._variations()
        self._check(len(bodies) * len(variations))
        tasks = {name: find_task(name) for name in self.tasks}
        cells = []
        combinations = product(tasks, bodies, dict.fromkeys(self.policies), variations)
        for place, (task, body, policy, varied) in enumerate(combinations, 1):
            (body_name,) = body.values()
            settings = Settings(
                task=task,
                rig=body.get("rig"),
                adapter=body.get("adapter"),
                directory=self.directory,
                simulated_only=True,
                scenes=self.scenes,
                cameras=self.cameras,
                **policy_settings(policy, self.body_maps.get(body_name, self.policy_map)),
                **variations[varied],
            )
            settings.check()
            names = (tasks[task].id, body_name, policy, *filter(None, [varied]))
            cells.append(("_".join([f"{place:02d}", *map(_short, names)]), settings))
        cells.sort(key=lambda cell: -(t := tasks[cell[1].task]).limit_s * t.round_trials)
        return [
            Job(cell, number, msgspec.structs.replace(settings, seed=self._seed_of(number)))
            for number in range(1, self.rounds + 1)
            for cell, settings in cells
        ]

    def _variations(self) -> dict[str, dict[str, Any]]:
        """By a name for its folders, the settings of a run at each value of `vary`."""
        if self.vary is None:
            return {"": {}}
        name, values = parse_setting(self.vary)
        if name not in UNITS:
            raise UnknownName("scene setting", name, UNITS)
        return {
            f"{name}-{value + 0.0:.12g}".replace("--", "-minus"): (
                {name: value} if name == INFERENCE_DELAY else {"scene_settings": {name: value}}
            )
            for value in values
        }

    def _check(self, bodies: int) -> None:
        if not self.tasks:
            raise InputError("--task is missing; `xebench tasks` lists them")
        if not bodies:
            raise InputError("no body is named; give --rig (see `xebench rigs`) or --adapter")
        if bodies * len(self.tasks) * len(self.policies) * self.rounds > MAX_ROUNDS:
            raise InputError(f"that is over {MAX_ROUNDS} rounds in all; lower --rounds")
        if bool(self.maps) != any("://" in policy for policy in self.policies):
            raise InputError("--policy-map and a --policy that is a URL go together; give both")
        for body in (*self.rigs, *self.adapters):
            if self.body_maps and not self.policy_map and body not in self.body_maps:
                option = shlex.quote(f"{body}=FILE")
                raise InputError(f"{body} has no policy map; add --policy-map {option}")
        for rig in self.rigs:
            read_rig(find_rig(rig))
        for policy_map in self.maps:
            read_policy_map(policy_map)

    @property
    def maps(self) -> list[str]:
        """Every policy map that the sweep names."""
        return list(filter(None, [self.policy_map, *self.body_maps.values()]))

    def _seed_of(self, number: int) -> int:
        """Every body and policy meets the same scenes. No two rounds or sweeps share theirs."""
        return int.from_bytes(hashlib.sha256(f"{self.seed}/{number}".encode()).digest()[:4], "big")


def policy_settings(policy: str, policy_map: str | None = None) -> dict[str, Any]:
    """The fields of Settings for a policy that is named in one word."""
    if "://" in policy:
        return {"policy": "remote", "policy_url": policy, "policy_map": policy_map}
    if ":" in policy:
        return {"policy": "custom", "policy_factory": policy}
    if policy not in ("scripted", "privileged", "llm"):
        raise InputError(
            f"--policy is {policy!r}; give scripted, privileged, llm, module:factory or a URL"
        )
    return {"policy": policy}


def assign_maps(options: Sequence[str], bodies: Sequence[str]) -> dict[str, Any]:
    """The fields of a Plan for `--policy-map` options, each `MAP` or `BODY=MAP`."""
    maps: dict[str | None, str] = {}
    for option in options:
        body = next((body for body in bodies if option.startswith(f"{body}=")), None)
        if body is None and "=" in option and not Path(option).is_file():
            raise UnknownName("body in --policy-map:", option.partition("=")[0], bodies)
        if not (reference := option.removeprefix(f"{body}=") if body else option):
            raise InputError(f"--policy-map {option} names no map; add its name or file")
        if maps.setdefault(body, reference) != reference:
            raise InputError(f"{body or 'every body'} has two maps; give each as BODY=MAP, once")
    return {"policy_map": maps.pop(None, None), "body_maps": maps}


def _short(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9.]+", "-", Path(name).name.removesuffix(".toml"))[-50:]


def read_plan(folder: Path) -> Plan:
    return read_versioned_json(folder / FILE_NAME, Plan, FORMAT)
