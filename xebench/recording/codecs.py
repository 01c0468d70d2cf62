"""An event's data as bytes, in protobuf or in the published JSON form, and back."""

import base64
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from xebench.files import plain
from xebench.recording import events_pb2, wire
from xebench.sensors import SENSORS
from xebench.topics import ARM_COMMAND, ARM_STATE, HAND_COMMAND, HAND_STATE

Data = dict[str, Any]


class Schema(NamedTuple):
    """A message's schema, as an MCAP file stores it."""

    name: str
    encoding: str
    data: bytes


_encode = msgspec.json.Encoder(enc_hook=plain).encode
_decode = msgspec.json.Decoder().decode


def to_json(value: Any) -> bytes:
    text = _encode(value)
    if b"null" in text:
        # msgspec writes NaN and the infinities as null. Published recordings spell them out.
        text = json.dumps(msgspec.to_builtins(value, enc_hook=plain, str_keys=True)).encode()
    return text


def from_json(text: bytes | str) -> Any:
    try:
        return _decode(text)
    except msgspec.DecodeError:
        return json.loads(text)  # reads NaN and the infinities


class Codec:
    """Turns an event's data into a message's bytes, and back."""

    name: str
    message_encoding: str
    is_image = False

    def schema(self) -> Schema:
        raise NotImplementedError

    def encode(self, topic: str, timestamp_ns: int, data: Data) -> bytes:
        raise NotImplementedError

    def decode(self, payload: bytes) -> Data:
        raise NotImplementedError

    def peek(self, payload: bytes, keys: Sequence[str]) -> Data:
        """Like `decode`, but free to leave out all other keys."""
        return self.decode(payload)

    def labels(self, payload: bytes) -> bytes:
        """The payload less a leading list of doubles. It seldom changes between commands."""
        return payload


class JsonCodec(Codec):
    """The published JSON form of an event."""

    name = "json"
    message_encoding = "json"

    def schema(self) -> Schema:
        types = {"topic": "string", "timestamp_ns": "integer", "data": "object"}
        properties = {key: {"type": kind} for key, kind in types.items()}
        schema = {"type": "object", "properties": properties, "required": list(types)}
        return Schema("dexbench.Event", "jsonschema", _encode(schema))

    def encode(self, topic: str, timestamp_ns: int, data: Data) -> bytes:
        return to_json({"topic": topic, "timestamp_ns": timestamp_ns, "data": data})

    def decode(self, payload: bytes) -> Data:
        data = from_json(payload)["data"]
        if type(data) is not dict:
            raise ValueError("`data` is not an object")
        return data


class JsonImageCodec(JsonCodec):
    """The published form, with the image's bytes in base64."""

    name = "json-image"
    is_image = True

    def decode(self, payload: bytes) -> Data:
        data = super().decode(payload)
        return data | {"data": base64.b64decode(data["data"])}


class ProtobufCodec(Codec):
    """One message of events.proto. Fields that it cannot hold go into `extra` as JSON."""

    message_encoding = "protobuf"

    def __init__(self, message: Any) -> None:
        fields = dict(message.DESCRIPTOR.fields_by_name)
        self.descriptor = message.DESCRIPTOR
        self.name = message.DESCRIPTOR.full_name
        self._parse = message.FromString
        self._extra = fields.pop("extra").number
        self._encoders = {name: wire.field_encoder(field) for name, field in fields.items()}
        self._lists = {name for name, field in fields.items() if not field.has_presence}
        self._double_lists = {
            name: field.number
            for name, field in fields.items()
            if name in self._lists and field.type == field.TYPE_DOUBLE
        }
        self._double_list_tags = {wire.prefix(n, 0)[0] for n in self._double_lists.values()}

    def schema(self) -> Schema:
        descriptors = FileDescriptorSet()
        events_pb2.DESCRIPTOR.CopyToProto(descriptors.file.add())
        return Schema(self.name, "protobuf", descriptors.SerializeToString())

    def encode(self, topic: str, timestamp_ns: int, data: Data) -> bytes:
        encoders, payload, extra = self._encoders, b"", {}
        for key in data.keys():  # noqa: SIM118 (it refuses what is no mapping)
            try:
                payload += encoders[key](data[key])  # type: ignore[operator]
            except (KeyError, TypeError):  # the key has no field, or its encoder gave None
                if part := self._refit(key, data[key]):
                    payload += part
                else:
                    extra[key] = data[key]
        if extra:
            text = to_json(extra)
            return payload + wire.prefix(self._extra, len(text)) + text
        return payload

    def _refit(self, key: str, value: Any) -> bytes | None:
        """Encode a list of doubles whose type or length differs from the field's last."""
        if key not in self._double_lists:
            return None
        self._encoders[key] = encoder = wire.doubles_encoder(self._double_lists[key], value)
        return encoder(value)

    def decode(self, payload: bytes) -> Data:
        lists = self._lists
        data = {
            field.name: value[:] if field.name in lists else value
            for field, value in self._parse(payload).ListFields()
        }
        if "extra" in data:
            data.update(from_json(data.pop("extra")))
        return data

    def peek(self, payload: bytes, keys: Sequence[str]) -> Data:
        message = self._parse(payload)
        data: Data = from_json(extra) if (extra := message.extra) else {}
        for key in keys:
            if key in self._lists:
                if items := getattr(message, key):
                    data[key] = items[:]
            elif key in self._encoders and message.HasField(key):
                data[key] = getattr(message, key)
        return data

    def labels(self, payload: bytes) -> bytes:
        if payload and payload[0] in self._double_list_tags:
            length, start = wire.read_varint(payload, 1)
            return payload[start + length :]
        return payload


class ImageCodec(ProtobufCodec):
    """A picture in one of Foxglove's image messages."""

    is_image = True

    def __init__(self, message: Any) -> None:
        super().__init__(message)
        self._class_name = message.DESCRIPTOR.name
        self.name = f"foxglove.{self._class_name}"

    def schema(self) -> Schema:
        from foxglove import messages

        schema = getattr(messages, self._class_name).get_schema()
        return Schema(schema.name, schema.encoding, schema.data)

    def encode(self, topic: str, timestamp_ns: int, data: Data) -> bytes:
        return wire.timestamp(1, timestamp_ns) + super().encode(topic, timestamp_ns, data)


JSON, JSON_IMAGE = JsonCodec(), JsonImageCodec()
OTHER = ProtobufCodec(events_pb2.Other)
COMPRESSED_IMAGE = ImageCodec(events_pb2.CompressedImage)
RAW_IMAGE = ImageCodec(events_pb2.RawImage)

BY_TOPIC: dict[str, Codec] = {
    **{topic: ProtobufCodec(events_pb2.JointState) for topic in (HAND_STATE, ARM_STATE)},
    **{topic: ProtobufCodec(events_pb2.JointCommand) for topic in (HAND_COMMAND, ARM_COMMAND)},
    **{s.topic: ProtobufCodec(getattr(events_pb2, s.message)) for s in SENSORS if s.message},
}
BY_NAME = {
    codec.name: codec
    for codec in (JSON, JSON_IMAGE, OTHER, COMPRESSED_IMAGE, RAW_IMAGE, *BY_TOPIC.values())
}
