"""The bench's keyboards, and the one detector that turns key travel into events."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from operator import attrgetter
from typing import Any, Literal

from xebench.body import SECOND
from xebench.models import Event
from xebench.tasks.layout import Layout
from xebench.topics import KEYBOARD, MIDI
from xebench_adapters.layouts import key_device, keys_under_fingers

Triple = tuple[float, float, float]
Travel = list[list[float]]
"""How far the keys are down in m, with a row for each step and a column for each key."""

SLOWEST, FASTEST = 0.01, 1.0
"""The key speeds, in m/s, of MIDI velocities 1 and 127. The curve between is logarithmic."""


@dataclass(frozen=True)
class Key:
    """One key: a box on a vertical slide, in m from the spot that the middle finger presses."""

    name: str | int
    top: Triple
    """The centre of its top face."""
    size: Triple
    rgba: tuple[float, float, float, float] = (0.92, 0.92, 0.9, 1.0)


@dataclass(frozen=True, kw_only=True)
class Keyboard:
    """A keyboard's keys and their mechanics, for simulators and emulators alike.

    Lengths are in m. x points away from the player, and y to the player's left.
    """

    role: Literal["keyboard", "midi"]
    topic: str
    keys: tuple[Key, ...]
    pitch: float
    travel: float
    down_at: float
    up_at: float
    """A key is released above this, and its speed is timed from here to `down_at`."""
    preload: float
    """N"""
    stiffness: float
    """N/m"""
    damping: float
    """N s/m"""
    mass: float
    """kg"""


def _arrows() -> Keyboard:
    pitch, cap = 0.01905, (0.018, 0.018, 0.008)
    places = {"LEFT": (0, 1), "DOWN": (0, 0), "RIGHT": (0, -1), "UP": (1, 0)}
    return Keyboard(
        role="keyboard",
        topic=KEYBOARD,
        keys=tuple(Key(name, (x * pitch, y * pitch, 0), cap) for name, (x, y) in places.items()),
        pitch=pitch,
        travel=0.004,
        down_at=0.002,
        up_at=0.0015,
        preload=0.4,
        stiffness=100.0,
        damping=0.3,
        mass=0.01,
    )


def _piano() -> Keyboard:
    pitch = 0.0235
    # The fingers play 3 cm from the front edge, and the black keys begin 2 cm further on.
    white = [
        Key(note, (0.045, (2 - place) * pitch, 0), (0.15, 0.023, 0.02))
        for place, note in enumerate((59, 60, 62, 64, 65))
    ]
    black = [
        Key(note, (0.07, side * pitch / 2, 0.011), (0.10, 0.012, 0.02), (0.1, 0.1, 0.1, 1.0))
        for note, side in ((61, 1), (63, -1))
    ]
    return Keyboard(
        role="midi",
        topic=MIDI,
        keys=(*white, *black),
        pitch=pitch,
        travel=0.010,
        down_at=0.008,
        up_at=0.004,
        preload=0.4,
        stiffness=20.0,
        damping=0.5,
        mass=0.03,
    )


ARROWS, PIANO = _arrows(), _piano()


def keyboard_for(layout: Layout | None, device: str | None = None) -> Keyboard:
    """The piano or the arrow keys, with the layout's keys under the fingers.

    The keys around them keep their names, and are left out where the layout has taken the name.
    """
    device = device or key_device(layout)
    board, under = PIANO if device == "midi" else ARROWS, keys_under_fingers(layout, device)
    reference = keys_under_fingers(None, device)
    names = {reference[finger]: key for finger, key in under.items()}
    kept = [key for key in board.keys if key.name in names or key.name not in under.values()]
    return replace(board, keys=tuple(replace(k, name=names.get(k.name, k.name)) for k in kept))


def midi_velocity(speed: float) -> int:
    """The velocity, 1 to 127, of a key that goes down at this speed in m/s."""
    share = math.log(speed / SLOWEST) / math.log(FASTEST / SLOWEST)
    return round(1 + 126 * min(max(share, 0), 1))


class KeyDetector:
    """Turns key travel into key or note events, by two contacts under each key."""

    def __init__(self, keyboard: Keyboard) -> None:
        self._keyboard = keyboard
        self._begun_ns: dict[int, int] = {}
        """When each key that is past the upper contact was last above it."""
        self._down: set[int] = set()

    @property
    def held(self) -> list[str | int]:
        return [self._keyboard.keys[key].name for key in sorted(self._down)]

    def feed(self, travel: Travel, first_ns: int, step_ns: int) -> list[Event]:
        """The events of some steps, the first of which is at `first_ns`."""
        up_at = self._keyboard.up_at
        events: list[Event] = []
        if self._begun_ns or max(chain.from_iterable(travel)) >= up_at:
            for key, depths in enumerate(zip(*travel, strict=True)):
                if key in self._begun_ns or max(depths) >= up_at:
                    events += self._follow(key, depths, first_ns, step_ns)
            events.sort(key=attrgetter("timestamp_ns"))
        return events

    def _follow(
        self, key: int, depths: Sequence[float], first_ns: int, step_ns: int
    ) -> list[Event]:
        board, events = self._keyboard, []
        for step, depth in enumerate(depths):
            now_ns = first_ns + step * step_ns
            if depth >= board.up_at:
                begun_ns = self._begun_ns.setdefault(key, now_ns - step_ns)
                if depth >= board.down_at and key not in self._down:
                    self._down.add(key)
                    speed = (board.down_at - board.up_at) * SECOND / (now_ns - begun_ns)
                    events.append(Event(board.topic, now_ns, self._data(key, speed)))
            elif self._begun_ns.pop(key, None) is not None and key in self._down:
                self._down.remove(key)
                events.append(Event(board.topic, now_ns, self._data(key, None)))
        return events

    def _data(self, key: int, speed: float | None) -> dict[str, Any]:
        name = self._keyboard.keys[key].name
        if self._keyboard.role == "keyboard":
            return {"kind": "key_down" if speed else "key_up", "key": name}
        if speed:
            return {"kind": "note_on", "note": name, "velocity": midi_velocity(speed)}
        return {"kind": "note_off", "note": name, "velocity": 0}
