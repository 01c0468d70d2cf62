"""What may be published of a run: no serial number, calibration id, endpoint, path or prompt."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec

from xebench.models import Event
from xebench.results.record import NO_CALIBRATION, Results, TrialResult

HIDDEN = "private"

_RUN_FIELDS = {
    *("format", "run_id", "task", "policy", "run_type", "mock", "created_utc", "max_actions"),
    *("protocol_version", "limit_s", "origin", "paused", "policy_type", "xebench_version"),
    *("trial_id", "t0_ns", "object_id", "grasp_type", "seed", "policy_config"),
}
_MARKER_FIELDS = {
    "/dexbench/trial": ("task", "trial_id", "t0"),
    "/dexbench/actions": ("step", "policy", "action"),
    "/dexbench/timeout": ("limit_s",),
    "/dexbench/failure": ("type",),
    "/dexbench/fault": ("reason",),
    "/dexbench/invalid": ("reason", "source"),
    "/dexbench/dropped": ("counts",),
    "/dexbench/end": ("cause", "stopped", "timing"),
}
"""Other markers, such as policy traces and device health, stay out whole."""
_PROTOCOL_KEYS = {
    *("kind", "key", "finger", "pressed_fingers", "task", "topic", "type", "cause"),
    *("origin", "run_type", "policy_type", "key_events"),
}
"""Their values are the protocol's own words, which a private word may equal by chance."""
_PROTOCOL_WORD = re.compile(r"[A-Za-z_-]+|/(hand|arm)/[a-z_]+")
_PRIVATE_KEY = re.compile(
    r"serial|calib|endpoint|password|secret|api[_-]?key|authorization"
    r"|(^|_)(sn|ur[il]|host(name)?|ip|mac)(_|$)|(^|access_|auth_|api_)token$|^operator(_name)?$",
    re.I,
)
_NAMING_KEY = re.compile(r"(id|device|name)$", re.I)
_BASE64 = re.compile(r"(data:[\w/]+;base64,)?[A-Za-z0-9+/]{256,}=*")
"""An image as text. A JPEG's starts with a slash, like a path."""
_ADDRESS = r"\b\d{1,3}(?:\.\d{1,3}){3}\b(?::\d+)?"
_SERIAL = re.compile(r"\d{4}|^sn.*\d|(\d+\.){3}\d", re.I)
_DIGITS = re.compile(r"\d{6,}")
_PATH_OR_URL = r"(?<![\w./])(?:~|\.{1,2})?/[\w.]\S*|\b[A-Za-z]:\\\S*|\b[a-z][a-z0-9+]{1,15}://\S+"


class Screen:
    """Knows one run's private strings. Metadata and markers pass by a list of allowed fields."""

    def __init__(self, results: Results) -> None:
        words = _private_words(results)
        self._certain = re.compile(f"{_PATH_OR_URL}|{_any_of(words)}")
        # A device's whole entry may be no more than its model, which the envelope has to name.
        entries = _strings([results.session_metadata.get("hardware"), results.hardware])
        words |= {text for text in entries if len(text) > 5}
        self._private = re.compile(f"{_PATH_OR_URL}|{_ADDRESS}|{_any_of(words)}")
        # Topics and keys may hold a serial number. A word with no digit is theirs by chance.
        self._serials = re.compile(_any_of({word for word in words if re.search(r"\d", word)}))
        self._key = cache(self._public_key)

    def leak(self, text: str) -> str | None:
        """The part of a typed text that must not be published."""
        found = self._certain.search(text)
        return found[0] if found else None

    def name(self, text: str) -> str:
        """A device's or a topic's name, without its serial number."""
        return self._serials.sub(HIDDEN, text)

    def value(self, value: Any, key: str = "") -> Any:
        """An adapter may put anything into an event, so its keys and strings are screened."""
        if isinstance(value, str):
            word = key in _PROTOCOL_KEYS and _PROTOCOL_WORD.fullmatch(value)
            return value if word or _BASE64.fullmatch(value) else self._private.sub(HIDDEN, value)
        if isinstance(value, dict):
            return {
                public: self.value(item, own)
                for own, item in value.items()
                if (public := self._key(own)) is not None
            }
        if isinstance(value, list) and not {float, int}.issuperset(map(type, value)):
            return [self.value(item, key) for item in value]
        if type(value) is int and _NAMING_KEY.search(key) and self._serials.fullmatch(str(value)):
            return HIDDEN
        return value

    def _public_key(self, key: str) -> str | None:
        return None if _PRIVATE_KEY.search(key) else self.name(key)

    def metadata(self, fields: dict[str, Any]) -> dict[str, Any]:
        allowed: dict[str, Any] = self.value({k: v for k, v in fields.items() if k in _RUN_FIELDS})
        return allowed

    def event(self, event: Event) -> Event | None:
        data = event.data
        if event.topic.startswith("/dexbench/"):
            if event.topic not in _MARKER_FIELDS:
                return None
            data = {key: data[key] for key in _MARKER_FIELDS[event.topic] if key in data}
        return Event(self.name(event.topic), event.timestamp_ns, self.value(data))

    def results(self, results: Results) -> Results:
        """The run's allowed fields, with no trials and no summary yet."""
        fields = self.metadata(msgspec.to_builtins(msgspec.structs.replace(results, trials=[])))
        return msgspec.convert(fields | {"trials": []}, Results)

    def trial(self, trial: TrialResult) -> TrialResult:
        kept = msgspec.structs.replace(trial, error=None, note=None, corrected_latency={})
        return msgspec.convert(self.value(msgspec.to_builtins(kept)), TrialResult)


def _any_of(words: set[str]) -> str:
    either = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
    digits = "|".join(word for word in words if _DIGITS.fullmatch(word)) or "(?!)"
    return rf"(?<![A-Za-z0-9])(?:{either})(?![A-Za-z0-9])|(?<!\d)(?:{digits})(?!\d)"


def _private_words(results: Results) -> set[str]:
    session, endpoint = results.session_metadata, results.policy_config.endpoint or ""
    words = {results.calib_id, endpoint, *re.findall(r"//([^/]+)", endpoint)}
    words |= set(_strings(session.get("operator")))
    serials = set(_strings([device.get("serial") for device in devices(results)]))
    models = {part for device in devices(results) for part in str(device.get("model")).split()}
    # A session has model and serial in one string, where the serial is the part with the digits.
    for text in _strings([session.get("hardware"), results.hardware]):
        serials |= set(filter(_SERIAL.search, re.findall(r"[\w.-]+", text))) - models
    for serial in serials:  # An adapter may spell it another way.
        words |= {serial, *_DIGITS.findall(serial)}
        words |= {serial.lower(), serial.upper()} if re.search(r"\d", serial) else set()
    return {word for word in words if word and len(word) > (3 if word.isdigit() else 2)} - {
        NO_CALIBRATION
    }


def devices(results: Results) -> list[dict[str, Any]]:
    """What a rig's devices said about themselves."""
    found = results.body.get("devices")
    return [d for d in found.values() if isinstance(d, dict)] if isinstance(found, dict) else []


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
    elif isinstance(value, str | int):
        yield str(value)
