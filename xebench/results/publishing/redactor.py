"""Removes what is private from texts, fields and events."""

import re
from collections.abc import Collection
from functools import cache, lru_cache
from typing import Any

import msgspec

from xebench.models import Event
from xebench.results import credentials
from xebench.results.credentials import HIDDEN
from xebench.results.publishing import public_fields
from xebench.results.publishing.private_strings import (
    PATH_OR_URL,
    any_of,
    credentials_of,
    hardware_entries,
    is_public_name,
    private_words,
    simulated_models,
)
from xebench.results.record import Results, TrialResult
from xebench.results.setup import layout_of
from xebench.sensors import PICTURE_FIELDS, SENSORS
from xebench.tasks.layout import KeyLayout, Layout
from xebench.topics import CAMERA_PREFIX, KEYBOARD

OTHER_KEY = "OTHER"
OPERATOR_FAULT = "hardware_fault"

_WORD = re.compile(r"[A-Za-z_-]{1,40}|/[a-z_]+/command")
_SHORT = re.compile(r"[\w.+-]{1,80}")
_REASON = re.compile(r"[a-z]+(_[a-z0-9]+)+|interrupted|invalid|disconnected|stale")
"""A program's name for a fault, as against a person's words."""
_BASE64 = re.compile(r"(data:[\w/]+;base64,)?[A-Za-z0-9+/]{256,}=*")
_ADDRESS = r"\b\d{1,3}(?:\.\d{1,3}){3}\b(?::\d+)?"
_ROOTS = {"hand", "arm", "glove", "privileged", "dexbench"}
_ROOTS |= {sensor.topic.split("/")[1] for sensor in SENSORS}
_TOPIC = re.compile(rf"/({'|'.join(sorted(_ROOTS))})/[\w/]+")


def public_key(key: object, *layouts: Layout | None) -> str:
    """The name to show for a key of the keyboard: an arrow's or a layout's own, else `OTHER`."""
    name = str(key).upper()
    own = any(isinstance(layout, KeyLayout) and layout.finger_on(name) for layout in layouts)
    return name if own or name in public_fields.KEYS else OTHER_KEY


class Redactor:
    """Makes public copies of texts, fields and events, without the runs' private strings."""

    def __init__(self, *runs: Results, layout: Layout | None = None) -> None:
        self._layouts = [layout, *map(layout_of, runs)]
        words = {word for results in runs for word in private_words(results)}
        secrets = {secret for results in runs for secret in credentials_of(results)}
        self._secrets = credentials.distinctive(secrets)
        self._certain = re.compile(f"{PATH_OR_URL}|{any_of(words)}")
        # A device's whole entry may be no more than its model, which the envelope has to name.
        entries = (set(hardware_entries(results)) - simulated_models(results) for results in runs)
        words |= {text for own in entries for text in own if len(text) > 5}
        self._private = re.compile(f"{any_of(words)}|{PATH_OR_URL}")
        # Topics and keys may hold a serial number. A word with no digit is theirs by chance.
        self._serials = re.compile(any_of({word for word in words if re.search(r"\d", word)}))
        self._name, self._word = cache(self.name), lru_cache(maxsize=1024)(self._public_word)

    def leak(self, text: str) -> str | None:
        """Names the part of a typed text that must not be published, if it has one."""
        if any(secret in text for secret in self._secrets):
            return "a credential"
        found = self._certain.search(text)
        part = found[0] if found else next(credentials.found_in(text), None)
        return part and repr(part)

    def name(self, text: str) -> str:
        """A device's or a topic's name, without its serial number."""
        return self._serials.sub(HIDDEN, self._without_secrets(text))

    def _without_secrets(self, text: str) -> str:
        return str(credentials.without(self._secrets, text))

    def _reason(self, reason: str) -> str:
        """A program's name for a fault passes. A person's words, or anything private, do not."""
        plain = _REASON.fullmatch(reason) and self.name(reason) == reason
        return reason if plain or not reason else OPERATOR_FAULT

    def text(self, text: str, whole_entries: bool = True) -> str:
        """A text with `private` for each path, address and private string.

        Without `whole_entries`, a session's hardware entry loses only its serial number.
        """
        text = self._without_secrets(text)
        pattern = self._private if whole_entries else self._certain
        text = pattern.sub(lambda m: self.name(m[0]) if _TOPIC.fullmatch(m[0]) else HIDDEN, text)
        return re.sub(_ADDRESS, HIDDEN, credentials.stripped(text))

    def value(self, value: Any, whole_entries: bool = True) -> Any:
        """A JSON value that has to go whole, with its texts and keys redacted."""
        if isinstance(value, str):
            return self.text(value, whole_entries)
        if isinstance(value, dict):
            named = ((self._name(key), item) for key, item in value.items() if is_public_name(key))
            return {key: self.value(item, whole_entries) for key, item in named}
        if isinstance(value, list) and not {float, int}.issuperset(map(type, value)):
            return [self.value(item, whole_entries) for item in value]
        return value

    def metadata(self, fields: dict[str, Any]) -> dict[str, Any]:
        """The public ones among a run's fields, or those in a recording's metadata."""
        kept = {name: value for name, value in fields.items() if name in public_fields.RUN_FIELDS}
        if isinstance(config := kept.get("policy_config"), dict):
            kept["policy_config"] = {name: config.get(name) for name in public_fields.POLICY_CONFIG}
        return {name: self._run_field(name, value) for name, value in kept.items()}

    def _run_field(self, name: str, value: Any) -> Any:
        if name == "trial_id" and isinstance(value, str):  # It must go on from the run's id.
            run_id, dash, number = value.rpartition("-")
            if number.isdecimal() and len(number) == 3:
                return self.text(run_id) + dash + number
        own = ("task", "origin", "run_type", "policy_type", "object_id", "grasp_type")
        return value if name in own and _WORD.fullmatch(str(value)) else self.value(value)

    def results(self, results: Results) -> Results:
        """The run's public fields, with no trials and no summary yet."""
        fields = self.metadata(msgspec.to_builtins(msgspec.structs.replace(results, trials=[])))
        return msgspec.convert(fields | {"trials": []}, Results)

    def trial(self, trial: TrialResult) -> TrialResult:
        """A trial's public fields. Its metrics keep their numbers, and the task's keys."""
        fields = msgspec.to_builtins(trial)
        kept = {name: self._run_field(name, fields[name]) for name in public_fields.TRIAL_FIELDS}
        kept["metrics"] = self._numbers(trial.metrics)
        if isinstance(keys := trial.metrics.get("key_events"), list):
            kept["metrics"]["key_events"] = [public_key(key, *self._layouts) for key in keys]
        if trial.invalid:
            marked = trial.excused_verdict is not None
            kept["reason"] = OPERATOR_FAULT if marked else self._reason(trial.reason)
        return msgspec.convert(kept, TrialResult)

    def event(self, event: Event, needed: Collection[str] | None = None) -> Event | None:
        """An event's public fields, or None if it stays out whole.

        For a topic that a custom task scores, `needed` names the further fields that it reads.
        """
        topic, data = event.topic, event.data
        if not (listed := public_fields.of_topic(topic)) and needed is None:
            return None
        kept = self._fields(data, listed)
        if topic == KEYBOARD and kept.get("value") not in (None, 0, 1, 2):
            del kept["value"]  # It is the key's code, then, and not its state.
        if "reason" in kept and data.get("source") == "operator":
            kept["reason"] = OPERATOR_FAULT
        kept |= {name: data[name] for name in pictures(event)}
        kept |= {name: self.value(data[name]) for name in needed or ()}
        return Event(self._name(topic), event.timestamp_ns, kept)

    def _fields(self, data: dict[str, Any], listed: Collection[str]) -> dict[str, Any]:
        kept: dict[str, Any] = {}
        for name, value in data.items():
            if name not in listed:
                continue
            if value is None:
                kept[name] = None
            elif name in public_fields.WORDS:
                kept[name] = self._words(value)
            elif name in public_fields.NAMES:
                kept[name] = self._run_field(name, value)
            elif name == "key":
                kept[name] = public_key(value, *self._layouts)
            elif name == "reason":
                kept[name] = self._reason(str(value))
            elif name in ("action", "parameters", "data") and isinstance(value, dict):
                kept[name] = self._fields(value, public_fields.ACTION)
            elif (numbers := self._numbers(value)) is not None:
                kept[name] = numbers
        return kept

    def _words(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._words(item) for item in value]
        return self._word(value) if isinstance(value, str) else self._numbers(value)

    def _public_word(self, text: str) -> str:
        if _WORD.fullmatch(text):
            return self._without_secrets(text)
        return self.text(text) if _SHORT.fullmatch(text) else HIDDEN

    def _numbers(self, value: Any) -> Any:
        """Numbers and flags, in lists and tables of any shape. None stands for anything else."""
        if isinstance(value, list):
            flat = {float, int}.issuperset(map(type, value))
            return value if flat else [self._numbers(item) for item in value]
        if isinstance(value, dict):
            return {
                self._name(key): self._numbers(item)
                for key, item in value.items()
                if is_public_name(key) and not isinstance(item, str)
            }
        return value if isinstance(value, int | float) else None


def pictures(event: Event) -> list[str]:
    """The fields of a camera's event that hold a picture, as bytes or as base64."""
    if not event.topic.startswith(CAMERA_PREFIX):
        return []
    return [
        name
        for name, value in event.data.items()
        if name in PICTURE_FIELDS
        and (isinstance(value, bytes) or (isinstance(value, str) and _BASE64.fullmatch(value)))
    ]
