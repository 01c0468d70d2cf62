"""From the events so far to a policy's inputs, for trials, environments and exports alike."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xebench.loading import extra
from xebench.models import Event, Observation
from xebench.recording.images import rgb
from xebench.spaces.contacts import CONTACT_TOPICS, contacts
from xebench.spaces.policy_map import READINGS, Body, Image, PolicyMap
from xebench.spaces.tips import tip_offsets
from xebench.topics import TACTILE


class Inputs(NamedTuple):
    """One moment's state vectors, images and prompt, each by the policy's key."""

    state: dict[str, NDArray[np.float32]]
    images: dict[str, NDArray[np.uint8]]
    prompt: dict[str, str]


@dataclass
class Readings:
    """What is known at one moment. For many moments, each value has a row for each."""

    elapsed_s: Any = 0.0
    contacts: Any = 0
    latest: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    """By topic, the data of its latest event."""
    touch: dict[str, Any] = field(default_factory=dict)
    """By finger, its latest force in N. One that has not reported counts as 0."""


class Observer:
    """Follows one trial's events, at a cost that does not grow with the trial."""

    def __init__(self, policy_map: PolicyMap, body: Body, t0_ns: int) -> None:
        self._map, self._body, self._t0_ns = policy_map, body, t0_ns
        self._topics, self._readings = policy_map.topics, Readings()

    def feed(self, events: Iterable[Event]) -> None:
        """Take in new events, oldest first, on any topics."""
        readings, topics = self._readings, self._topics
        for event in events:
            if (topic := event.topic) in topics:
                data = readings.latest[topic] = event.data
                if topic == TACTILE:
                    if (force := data.get("force_n")) is not None:
                        readings.touch[finger_of(data.get("finger"))] = force
                elif topic in CONTACT_TOPICS:
                    readings.contacts += len(contacts([event]))

    def inputs(self, now_ns: int, prompt: dict[str, str] | None = None) -> Inputs:
        """ValueError if a reading that the map needs is missing. A missing image is black."""
        readings = self._readings
        readings.elapsed_s = (now_ns - self._t0_ns) / 1e9
        images = {
            key: picture(image, readings.latest.get(image.topic or ""))
            for key, image in self._map.images.items()
        }
        return Inputs(state_vectors(self._map, self._body, readings), images, prompt or {})


def finger_of(name: object) -> str:
    """Whose force a touch event reports. A sensor that names no finger is the hand's."""
    return str(name or "hand")


def observe(policy_map: PolicyMap, observation: Observation, prompt: dict[str, str]) -> Inputs:
    """The inputs for what a policy is shown in a trial."""
    observer = Observer(policy_map, observation.metadata.get("body") or {}, observation.t0_ns)
    if policy_map.reads("contacts") or policy_map.reads("touch"):
        observer.feed(observation.events)
    else:
        observer.feed(filter(None, map(observation.latest, policy_map.streams)))
    return observer.inputs(observation.now_ns, prompt)


def blank_inputs(policy_map: PolicyMap, prompt: dict[str, str]) -> Inputs:
    """Inputs of the right shapes, with every reading 0 and every image black."""
    images = {key: picture(image, None) for key, image in policy_map.images.items()}
    return Inputs(state_vectors(policy_map, {}, None), images, prompt)


def state_vectors(
    policy_map: PolicyMap, body: Body, readings: Readings | None
) -> dict[str, NDArray[np.float32]]:
    """By key, each of the map's states: a vector for one moment, or a row for each of many."""
    vectors = {}
    moments = np.asarray(readings.elapsed_s).shape if readings else ()
    for state in policy_map.states:
        vector = vectors[state.key] = np.zeros((*moments, state.size), np.float32)
        for slot, value in state.fill:
            vector[..., slot] = value
        if readings is None:
            continue
        for name, slots in (("hand", state.hand), ("arm", state.arm), ("palm", state.palm)):
            if slots:
                values = _reading(readings, name, len(slots))
                in_frame = policy_map.frame.convert(values, True) if name == "palm" else values
                vector[..., _places(*slots)] = in_frame
        if state.fingertips:
            offsets = tip_offsets(body, _reading(readings, "fingertips", None))
            for finger, tip in state.fingertips.items():
                vector[..., _places(*tip)] = offsets[finger]
        for name, slot in (state.touch or {}).items():
            vector[..., slot] = readings.touch.get(name, 0)
        if state.elapsed is not None:
            vector[..., state.elapsed] = readings.elapsed_s
        if state.contacts is not None:
            vector[..., state.contacts] = readings.contacts
    return vectors


@cache
def _places(*slots: int) -> slice | list[int]:
    """Slots as an index. Most lie in a row, and a slice is filled several times as quickly."""
    first, end = slots[0], slots[-1] + 1
    return slice(first, end) if slots == tuple(range(first, end)) else list(slots)


def _reading(readings: Readings, name: str, count: int | None) -> NDArray[np.float64]:
    topic, key = READINGS[name]
    values = np.asarray(readings.latest.get(topic, {}).get(key, ()), np.float64)
    if not values.size or not values.ndim or count not in (None, values.shape[-1]):
        raise ValueError(f"{topic} has no `{key}`" + (f" with {count} values" if count else ""))
    return values


def picture(image: Image, data: Mapping[str, Any] | None) -> NDArray[np.uint8]:
    """An image event's pixels as the policy gets them. Without an event they are black."""
    if data is None:
        found = np.zeros((image.height, image.width, 3), np.uint8)
    else:
        found = _fitted(rgb(dict(data)), image)
    return np.ascontiguousarray(found.transpose(2, 0, 1) if image.channels_first else found)


def _fitted(pixels: NDArray[np.uint8], image: Image) -> NDArray[np.uint8]:
    """A picture at the map's size. Padded, it is pixel for pixel what OpenPI's client sends."""
    if pixels.shape[:2] == (image.height, image.width):
        return pixels
    with extra("remote"):
        from PIL import Image as Pillow
        from PIL import ImageOps
    picture, size = Pillow.fromarray(pixels), (image.width, image.height)
    bilinear = Pillow.Resampling.BILINEAR
    if image.fit == "stretch":
        return np.asarray(picture.resize(size, bilinear))
    if image.fit == "crop":
        return np.asarray(ImageOps.fit(picture, size, bilinear))
    # ImageOps.pad rounds to the nearest pixel where OpenPI rounds down.
    shrink = max(picture.width / image.width, picture.height / image.height)
    width, height = (max(int(side / shrink), 1) for side in picture.size)
    corner = (image.width - width) // 2, (image.height - height) // 2
    padded = Pillow.new("RGB", size)
    padded.paste(picture.resize((width, height), bilinear), corner)
    return np.asarray(padded)
