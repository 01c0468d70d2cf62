"""Finds a recording's cameras, and their frames at given times."""

from collections.abc import Iterator

from xebench.recording.message import Message
from xebench.recording.reader import Recording
from xebench.topics import CAMERA_PREFIX

NEAR_NS = 1_000_000_000
"""A frame that is further than this from a moment does not show it."""


def camera_topics(recording: Recording) -> list[str]:
    """The cameras' image topics, with colour before depth."""
    topics = [topic for topic in recording.image_topics() if topic.startswith(CAMERA_PREFIX)]
    return sorted(topics, key=lambda topic: (topic.endswith("/depth"), topic))


def frame_near(recording: Recording, topic: str, stamp_ns: int) -> Message | None:
    """The frame closest to a moment. Only the part of the file around that is unpacked."""
    return recording.nearest_image(topic, stamp_ns, NEAR_NS)


class Playback:
    """One camera's frames, read as time goes forward, so that few are in memory at once."""

    def __init__(self, recording: Recording, topic: str) -> None:
        self._frames: Iterator[Message] = (m for m in recording.stream({topic}) if m.is_image)
        self._shown = self._next = next(self._frames, None)

    def at(self, stamp_ns: int) -> Message | None:
        """The latest frame at a time, or None if the camera was silent then."""
        while self._next and self._next.timestamp_ns <= stamp_ns:
            self._shown, self._next = self._next, next(self._frames, None)
        fresh = self._shown and abs(self._shown.timestamp_ns - stamp_ns) <= NEAR_NS
        return self._shown if fresh else None
