"""The built-in policies."""

from collections.abc import Collection

from xebench.errors import InputError
from xebench.results.record import RunFields


def topics_of(run: RunFields) -> list[str]:
    """The body's topics. Only a rig says beforehand which it has."""
    devices = run.body.get("devices", {}).values()
    return sorted({topic for device in devices for topic in device["topics"]})


def require_topics(run: RunFields, topics: Collection[str], who: str) -> None:
    present = topics_of(run)
    if present and (missing := sorted(set(topics).difference(present))):
        raise InputError(f"{who} needs {missing[0]}; this rig has {', '.join(present)}")
