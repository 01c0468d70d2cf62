"""What a run records about itself before trial 1, and what must not change when it is resumed."""

import time
from pathlib import Path
from typing import Any

import msgspec

from xebench import __version__
from xebench.errors import InputError
from xebench.models import Adapter
from xebench.policies.abilities import PolicyInfo
from xebench.results import record
from xebench.results.record import Results
from xebench.results.session import parse_session, without_credentials
from xebench.results.setup import (
    OPERATORS_DEVICE,
    Change,
    at,
    canonical,
    differences,
    differing_keys,
)
from xebench.running.adapter_runner import AdapterRunner
from xebench.running.open_adapter import identify
from xebench.running.settings import Settings
from xebench.scenes import INFERENCE_DELAY, scene_set
from xebench.tasks import Task


def describe_run(
    settings: Settings,
    task: Task,
    session: dict[str, Any],
    body: AdapterRunner,
    policy: PolicyInfo,
) -> Results:
    """The results of a run that has had no trial yet."""
    info, calib_id = identify(body.abilities, settings, task, parse_session(session))
    charged = {}
    if settings.inference_delay is not None:
        if not body.clock.paused:
            raise InputError("--inference-delay needs a simulator whose clock pauses; drop it")
        charged[INFERENCE_DELAY] = settings.inference_delay
    return Results(
        format=record.FORMAT,
        run_id=str(settings.run_id),
        task=task.id,
        policy=policy.name,
        adapter=body.abilities.name,
        calib_id=calib_id or record.NO_CALIBRATION,
        session_metadata=msgspec.json.decode(msgspec.json.encode(without_credentials(session))),
        mock=info.origin != "real",
        created_utc=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        max_actions=settings.max_actions,
        policy_config=policy.config,
        instruction=settings.instruction or task.instruction,
        policy_factory=settings.policy_factory,
        policy_cameras=sorted(policy.cameras),
        protocol_version=task.protocol_version,
        limit_s=task.limit_s,
        embodiment=settings.embodiment or info.embodiment,
        origin=info.origin,
        paused=body.clock.paused,
        scene_set=scene_set(info.scene_set, charged),
        policy_type=policy.type,
        checkpoint=settings.checkpoint or policy.checkpoint,
        policy_version=settings.policy_version,
        body=info.details,
        body_fingerprint=info.fingerprint,
        hardware=info.hardware,
        driver_defaults=_driver_defaults(body.adapter),
        xebench_version=__version__,
        trials=[],
    )


def _driver_defaults(adapter: Adapter) -> dict[str, dict[str, Any]]:
    """Recorded so that a default which a later release changes is seen as a change."""
    from xebench.rig.adapter import Rig
    from xebench.rig.file import load_driver

    tables = adapter.assembly.file.devices.values() if isinstance(adapter, Rig) else ()
    return {
        table["driver"]: {
            field.name: field.default
            for field in msgspec.structs.fields(load_driver(table, "the rig file"))
            if isinstance(field.default, int | float | str)
        }
        for table in tables
    }


def require_unchanged(folder: Path, stored: Results, now: Results) -> None:
    """Refuse to resume a run whose set-up has changed.

    What only an upgrade from format 1 changed, and nobody can set back, is entered in `stored`.
    """
    stored.session_metadata = without_credentials(stored.session_metadata)  # format 1 kept them
    now = msgspec.structs.replace(now, changed_on_resume=stored.changed_on_resume)
    changed = differences(stored, now)
    upgraded = []
    if stored.format == 1:
        changed = [change for change in changed if not _unknown_in_format_1(change, stored)]
        upgraded = [change for change in changed if _only_new_settings(change)]
    if refused := [change for change in changed if change not in upgraded]:
        main = next((change for change in refused if change.part == "calibration"), refused[0])
        details = "; ".join(text for text in map(_detail, refused) if text != main.name)
        raise InputError(
            f"the {main.name} has changed since {folder} began{details and f' [{details}]'}; "
            "undo that, or run anew"
        )
    if len(stored.trials) < ((stored.settings or {}).get("trials") or stored.protocol_trials or 0):
        stored.changed_on_resume = sorted({*stored.changed_on_resume, *map(str, upgraded)})


def _detail(change: Change) -> str:
    """A change with the adapter's earlier values, since no rig file shows an earlier default."""
    if change.name == OPERATORS_DEVICE:
        return "it was the page; add --view" if change.a == "page" else f"it was {change.a}"
    keys = differing_keys(change.a, change.b) if change.part == "adapter" else ()
    values = [f"{key} was {v}" for key in keys if (v := at(change.a, *key.split("."))) is not None]
    return f"{change.name}: {', '.join(values[:3])}" if values else str(change)


def _only_new_settings(change: Change) -> bool:
    """Whether the adapter differs only in settings that did not exist before."""
    keys = list(differing_keys(change.a, change.b))
    new = all(at(change.a, *key.split(".")) is None for key in keys)
    return change.part == "adapter" and bool(keys) and new


def _unknown_in_format_1(change: Change, stored: Results) -> bool:
    """Whether a difference is only in what the two formats record."""
    if change.name == "rig or its calibration":
        return stored.body_fingerprint == _format_1_fingerprint(stored)
    return change.name in ("instruction", "cameras shown") and change.a is None


def _format_1_fingerprint(stored: Results) -> str:
    """That of the stored rig with today's calibration records. The rig's own settings are compared
    field by field, because a later release describes the same rig in more words.
    """
    from xebench.rig.file import find_rig, fingerprint, read_rig, records_stem

    settings = stored.settings or {}
    if "rig" not in stored.body:
        return ""
    path = find_rig(settings.get("rig") or "mock")
    stem = records_stem(path, read_rig(path), bool(settings.get("emulate")))
    return fingerprint(canonical(stored.body), stem)
