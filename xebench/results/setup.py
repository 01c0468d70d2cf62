"""A run's set-up: the one list of what decides its outcomes.

Pooling, resuming, comparison, disclosure and `verify` all read `FIELDS`, so a feature that changes
outcomes adds one line there. That line must read None from a run that does not use the feature.
"""

import hashlib
import re
from collections.abc import Callable, Collection, Iterator
from functools import reduce
from typing import Any, Literal, NamedTuple

import msgspec

from xebench.results import format1
from xebench.results.record import RunFields
from xebench.tasks.layout import (
    ARROW_KEYS,
    PIANO_KEYS,
    REFERENCE_TABLE,
    Layout,
    TableLayout,
    recorded_layout,
)
from xebench.topics import COMMAND_TOPICS

Part = Literal["task", "policy", "adapter", "calibration"]
"""Runs pool if they differ only in "calibration". A resumed run may differ in nothing."""

UNNAMED = "checkpoint, which the server does not name"
"""In a cohort, stands for the checkpoint of such a server, which is known only within a run."""

OPERATORS_DEVICE = "operator's device"
"""What a person teleoperated with, such as "terminal", "page" or a gamepad's model."""

REFERENCE_LAYOUTS = (ARROW_KEYS, PIANO_KEYS, REFERENCE_TABLE)
"""The layouts of the published tasks."""

_DEAF_POLICIES = ("scripted", "teleop", "replay")
_LOCATING_KEY = re.compile(
    r"(^|_)(serial|sn|address|host(name)?|ip|mac|ur[il]|port|channel|baud|id|recording|device"
    r"|user(name)?|pass(word|wd)?|pin|secret|token|api_?key)$|^(name|key|emulator)$",
    re.I,
)
"""Driver keys that say where a device is or how to reach it, and not how it behaves."""
_PUBLIC_DRIVER_WORDS = ("driver", "model", "hand", "keys", "format", "fingers", "columns")
_PLAIN_WORD = re.compile(r"(?!.*\d{4})(/(camera|hand|arm)/)?\w[\w ./-]{0,60}")


class Field(NamedTuple):
    """One thing that runs can differ in, under the name that people are told."""

    name: str
    part: Part
    read: Callable[[RunFields], Any]


class Change(NamedTuple):
    """A field in which two runs differ. The values may be private; the text holds only names."""

    name: str
    part: Part
    a: Any
    b: Any

    def __str__(self) -> str:
        keys = list(differing_keys(self.a, self.b))
        more = ", ..." if len(keys) > 3 else ""
        return f"{self.name} ({', '.join(keys[:3])}{more})" if keys else self.name


def at(value: Any, *keys: str) -> Any:
    """What nested tables hold under the keys, or None."""
    return reduce(lambda v, key: v.get(key) if isinstance(v, dict) else None, keys, value)


def _table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _option(run: RunFields, name: str) -> Any:
    """An option of `xebench run`. Format 1 kept the factory and the camera only there."""
    return at(getattr(run, "settings", None), name)


def _instruction(run: RunFields) -> str | None:
    """What the policy was told, if it listens."""
    if (run.policy_type or run.policy) in _DEAF_POLICIES:
        return None
    if run.format == 1 and not run.instruction:
        return at(run.policy_map, "prompt") or format1.INSTRUCTIONS.get(run.task)
    return run.instruction


def _cameras(run: RunFields) -> list[str]:
    """A served policy knows its cameras by the map's keys, whatever a body's topics are."""
    if run.policy_map:
        return sorted(_table(run.policy_map.get("images")))
    return run.policy_cameras or list(filter(None, [_option(run, "llm_image")]))


def _colour_cameras(run: RunFields) -> list[Any]:
    """The size and rate of each simulated colour camera that the policy could look through."""
    sees_all = run.policy_type == "other" and not run.policy_cameras
    return sorted(
        [topic, device.get("model"), device.get("rate_hz")]
        for device in map(_table, _table(run.body.get("devices")).values())
        if device.get("origin") == "sim" and device.get("role") == "camera"
        for topic in device.get("topics", ())
        if str(topic).endswith("/color") and (sees_all or topic in run.policy_cameras)
    )


def _policy_map(run: RunFields) -> dict[str, Any] | None:
    if run.format != 1 or not run.policy_map:
        return run.policy_map
    images = _table(run.policy_map.get("images"))
    # Format 1 stretched every camera's picture. An image with no topic is blank, however it fits.
    filled = {
        key: {"fit": "stretch" if at(image, "topic") else "pad"} | _table(image)
        for key, image in images.items()
    }
    return run.policy_map | {"images": filled}


def _replay_topics(run: RunFields) -> list[str] | None:
    topics = set(_option(run, "replay_topics") or COMMAND_TOPICS)
    return None if topics == set(COMMAND_TOPICS) else sorted(topics)


def _own_layout(run: RunFields) -> Any:
    """The bench's layout before any shift, unless it is that of a published task."""
    layout = layout_of(run)
    if isinstance(layout, TableLayout):
        layout = layout.shifted(-layout.shift)
    return None if layout in REFERENCE_LAYOUTS else msgspec.to_builtins(layout)


def layout_of(run: RunFields) -> Layout | None:
    """The layout that a rig recorded. A user's adapter may keep anything under that key."""
    try:
        return recorded_layout(run.body)
    except msgspec.ValidationError:
        return None


def _control_hz(run: RunFields) -> Any:
    step_s = run.body.get("step_s")
    return 1 / step_s if step_s and type(step_s) is float else at(run.body, "rig", "control_hz")


def _models(run: RunFields) -> dict[str, Any]:
    devices = map(_table, _table(run.body.get("devices")).values())
    return {d["role"]: d.get("model") for d in devices if d.get("role") in ("hand", "arm")}


def _operators_device(run: RunFields) -> str:
    """A user's adapter does not say what it is driven with."""
    devices = map(_table, _table(run.body.get("devices")).values())
    models = sorted(str(d.get("model")) for d in devices if d.get("role") == "operator")
    return " and ".join(models) if run.policy_type == "teleop" else ""


def _hand_model(run: RunFields) -> dict[str, Any] | None:
    """The rig file's `[hand_model]`, with the model's name and digest in place of its file."""
    table = _table(at(run.body, "rig", "hand_model"))
    return table | {"file": None, "model": at(run.body, "hand_model", "name")} if table else None


def _drivers(run: RunFields) -> dict[str, Any]:
    """The settings of the rig's devices in use, by driver, since their names are arbitrary."""
    used = {name.split(".")[0] for name in _table(run.body.get("devices"))}
    tables = _table(at(run.body, "rig", "devices")).items()
    typed = [_table(table) for name, table in tables if name.split(".")[0] in used]
    defaults = format1.DRIVER_DEFAULTS if run.format == 1 else run.driver_defaults
    kept = [_plain(_behaviour(defaults.get(str(t.get("driver")), {}) | t)) for t in typed]
    drivers: dict[str, Any] = {}
    for table in sorted(kept, key=canonical):
        name = str(table.get("driver"))
        drivers[f"{name} {len(drivers) + 1}" if name in drivers else name] = table
    return drivers


def _behaviour(value: Any) -> Any:
    """Driver settings without ports and addresses, and with files by their names alone."""
    if isinstance(value, dict):
        return {k: _behaviour(v) for k, v in value.items() if not _LOCATING_KEY.search(k)}
    if isinstance(value, list):
        return list(map(_behaviour, value))
    if isinstance(value, str):
        return None if value.startswith("/dev/") else value.rsplit("/", 1)[-1]
    return value


FIELDS = (
    Field("task", "task", lambda run: run.task),
    Field("protocol version", "task", lambda run: run.protocol_version),
    Field("time limit", "task", lambda run: run.limit_s),
    Field("origin", "task", lambda run: run.origin),
    Field("scene set", "task", lambda run: run.scene_set),
    Field("paused clock", "task", lambda run: run.paused),
    Field("verdict source", "task", lambda run: run.verdict_source),
    Field("policy", "policy", lambda run: run.policy),
    Field("model", "policy", lambda run: run.policy_config.model),
    Field("checkpoint", "policy", lambda run: run.checkpoint),
    Field("policy version", "policy", lambda run: run.policy_version),
    Field("factory", "policy", lambda run: run.policy_factory or _option(run, "policy_factory")),
    Field("instruction", "policy", _instruction),
    Field("reasoning effort", "policy", lambda run: run.policy_config.reasoning_effort),
    Field("refused parameters", "policy", lambda run: sorted(run.refused_parameters)),
    Field("cameras shown", "policy", _cameras),
    Field("action limit", "policy", lambda run: run.max_actions),
    Field("per-object replay", "policy", lambda run: bool(run.replay_sources_by_object)),
    Field("replayed topics", "policy", _replay_topics),
    Field(OPERATORS_DEVICE, "policy", _operators_device),
    Field("adapter", "adapter", lambda run: None if "rig" in run.body else run.adapter),
    Field("policy map", "adapter", _policy_map),
    Field("colour cameras", "adapter", _colour_cameras),
    Field("rig limits", "adapter", lambda run: at(run.body, "rig", "limits")),
    Field("layout shift", "adapter", lambda run: at(run.body, "layout", "shift")),
    Field("own layout", "adapter", _own_layout),
    Field("press", "adapter", lambda run: run.body.get("press") if "rig" in run.body else None),
    Field("control rate", "adapter", _control_hz),
    Field("body model", "adapter", _models),
    Field("hand model", "adapter", _hand_model),
    Field("driver settings", "adapter", _drivers),
    Field("changes on resuming", "adapter", lambda run: getattr(run, "changed_on_resume", None)),
    Field("embodiment", "calibration", lambda run: run.embodiment),
    Field("hardware", "calibration", lambda run: run.hardware),
    Field("calibration", "calibration", lambda run: run.calib_id),
    Field("session file", "calibration", lambda run: run.session_metadata),
    Field("taught poses", "calibration", lambda run: run.body.get("poses")),
    Field("rig or its calibration", "calibration", lambda run: run.body_fingerprint),
    Field("policy's server", "calibration", lambda run: run.policy_config.endpoint),
    Field("trial to replay", "calibration", lambda run: run.replay_source_trial_id),
    Field("trials to replay", "calibration", lambda run: run.replay_sources_by_object),
)
PARTS: dict[str, Part] = {field.name: field.part for field in FIELDS}


def _plain(value: Any) -> Any:
    """One spelling of a value: 10.0 is 10, and a key that is unset is absent."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def canonical(value: Any) -> bytes:
    """Equal for equal values, so that they can be sorted, hashed or used as keys."""
    return msgspec.json.encode(value, order="sorted")


def setup_of(run: RunFields, parts: Collection[Part] | None = None) -> dict[str, Any]:
    """The run's set-up by field name, without the fields that are empty."""
    values = ((f.name, f.read(run)) for f in FIELDS if parts is None or f.part in parts)
    return {name: _plain(value) for name, value in values if value}


def changes(a: dict[str, Any], b: dict[str, Any]) -> list[Change]:
    """The fields in which two set-ups differ."""
    pairs = (Change(name, part, a.get(name), b.get(name)) for name, part in PARTS.items())
    return [pair for pair in pairs if pair.a != pair.b]


def differences(a: RunFields, b: RunFields, parts: Collection[Part] | None = None) -> list[Change]:
    """Each field in which two runs differ. Either may be a recording's copy of the run fields."""
    if type(a) is not type(b):  # a recording has no `settings`, so neither side's are read
        a, b = _bare(a), _bare(b)
    return changes(setup_of(a, parts), setup_of(b, parts))


def _bare(run: RunFields) -> RunFields:
    return RunFields(**{name: getattr(run, name) for name in RunFields.__struct_fields__})


def differing_keys(a: Any, b: Any, prefix: str = "") -> Iterator[str]:
    """The dotted keys under which two nested tables differ."""
    if isinstance(a, dict) and isinstance(b, dict):
        for key in sorted(a.keys() | b.keys()):
            if a.get(key) != b.get(key) and _PLAIN_WORD.fullmatch(key):
                yield from differing_keys(a.get(key), b.get(key), f"{prefix}.{key}")
    elif prefix:
        yield prefix[1:]


def digest(value: Any) -> str:
    """A short name for a value that is too long, or too private, to show."""
    return hashlib.sha256(canonical(value)).hexdigest()[:8]


def adapter_disclosure(run: RunFields) -> dict[str, Any]:
    """The body's adapter by field name, fit to publish: no serial, address, path or prompt.

    Its `id` is equal exactly where the adapters are, whatever was withheld.
    """
    adapter = setup_of(run, ["adapter"])
    shown = {name: _public(value, name != "driver settings") for name, value in adapter.items()}
    return {"id": digest(adapter)} | {name: value for name, value in shown.items() if value}


def _public(value: Any, words: bool) -> Any:
    """Numbers pass, and with `words` so do plain names. Anything else becomes None."""
    if isinstance(value, dict):
        items = (
            (key, _public(item, words or key in _PUBLIC_DRIVER_WORDS))
            for key, item in value.items()
            if key != "prompt" and _PLAIN_WORD.fullmatch(key)
        )
        return {key: item for key, item in items if item is not None}
    if isinstance(value, list):
        return [_public(item, words) for item in value]
    if isinstance(value, str):
        return value if words and _PLAIN_WORD.fullmatch(value) else None
    return value
