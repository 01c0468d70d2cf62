"""An encoded event. The file, the scorer and the policy all get the same bytes."""

from operator import index
from typing import Literal, TypeVar

import msgspec
from google.protobuf.message import DecodeError

from xebench.errors import InputError, describe
from xebench.models import Event
from xebench.recording import codecs

Encoding = Literal["protobuf", "json"]
Fields = TypeVar("Fields", bound=msgspec.Struct)

MAX_MESSAGE_BYTES = 64 << 20
MAX_TOPIC_LENGTH = 1000

_UNREADABLE = (ValueError, TypeError, KeyError, RecursionError, DecodeError)


class Message(msgspec.Struct, array_like=True, gc=False):
    """An event whose data is encoded by `codec`. The stamp is in monotonic ns."""

    topic: str
    timestamp_ns: int
    codec: str
    payload: bytes

    @property
    def is_image(self) -> bool:
        return codecs.BY_NAME[self.codec].is_image

    @property
    def labels(self) -> bytes:
        """Equal for two messages on a topic only if nothing but their joint values differs."""
        return codecs.BY_NAME[self.codec].labels(self.payload)

    def event(self) -> Event:
        try:
            data = codecs.BY_NAME[self.codec].decode(self.payload)
        except _UNREADABLE as error:
            raise self.malformed(describe(error)) from None
        return Event(self.topic, self.timestamp_ns, data)

    def fields(self, kind: type[Fields]) -> Fields:
        """Just the fields of `kind`, checked against their types."""
        try:
            data = codecs.BY_NAME[self.codec].peek(self.payload, kind.__struct_fields__)
            return msgspec.convert(data, kind)
        except _UNREADABLE as error:
            raise self.malformed(str(error).replace("`$.", "field `")[:300]) from None

    def check(self, kind: type[Fields]) -> None:
        """Raise as `fields` would, for a `kind` whose types are those of the topic's protobuf
        fields. Only `extra` can then be wrong, and it is a JSON object at the payload's end."""
        if self.payload[-1:] == b"}" or self.codec.startswith("json"):
            self.fields(kind)

    def malformed(self, problem: str) -> InputError:
        return InputError(
            f"{self.topic} at {self.timestamp_ns} ns: {problem}; correct the adapter that sent it"
        )


def encode(event: Event, encoding: Encoding = "protobuf") -> Message:
    """Take a copy of an event as it is now. InputError says why one cannot be stored."""
    try:
        topic, stamp, data = event.topic, event.timestamp_ns, event.data
        if type(stamp) is not int:
            stamp = index(stamp)
        if stamp >> 63:  # negative, or too large
            raise ValueError(f"timestamp_ns is {stamp}")
        if encoding == "protobuf" and topic in codecs.BY_TOPIC:
            codec = codecs.BY_TOPIC[topic]
        else:
            codec = _choose(topic, data, encoding)
        payload = codec.encode(topic, stamp, data)
        if len(payload) > MAX_MESSAGE_BYTES:
            raise ValueError(f"it is over {MAX_MESSAGE_BYTES >> 20} MiB")
    except (*_UNREADABLE, AttributeError, OverflowError) as error:
        name = str(getattr(event, "topic", type(event).__name__))[:100]
        raise InputError(f"cannot record an event on {name}: {describe(error)}") from None
    return Message(topic, stamp, codec.name, payload)


def _choose(topic: str, data: codecs.Data, encoding: Encoding) -> codecs.Codec:
    if not 0 < len(topic.encode()) <= MAX_TOPIC_LENGTH:
        raise ValueError(f"a topic has 1 to {MAX_TOPIC_LENGTH} bytes")
    if type(data.get("data")) is bytes and ("format" in data or "encoding" in data):
        if encoding == "json":
            return codecs.JSON_IMAGE
        return codecs.COMPRESSED_IMAGE if "format" in data else codecs.RAW_IMAGE
    return codecs.JSON if encoding == "json" else codecs.OTHER
