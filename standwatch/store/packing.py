"""The stored form of a polled reading: what differs from a baseline, compressed with zstd. Nothing is rounded.

An observation is split into its value and a JSON object with everything else. That object's text is cut in two:
the head has the name, labels and identity, and the tail has the rest. A baseline holds the heads, tails and values
of one reading. A packed reading holds:

- for each observation, the position of its head, less the position before it, so that an unchanged order takes
  almost no space. The positions of heads that the baseline lacks follow the baseline's;
- for each observation, its value's 64 bits, XORed with those that the baseline has at that position;
- unless all are empty, lines of text that are compressed with the baseline's as the dictionary: each observation's
  tail, or nothing if the baseline has the same, and then the heads that the baseline lacks.

Numbers are little-endian, and are stored as all first bytes, then all second bytes and so on, because a sign or
an exponent repeats where a fraction does not. Stored rows depend on all of this: a change needs a new column.
"""

import functools
import itertools
import json
import operator
import struct
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import zstandard

from standwatch.model import Json, Observation
from standwatch.store.encoding import to_json

_HEADER = struct.Struct("<II")  # how many observations, and the size of the first of two zstd frames
_POSITION, _VALUE = 4, 8  # bytes
_LEVEL = 6
_HEAD = ("name", "labels", "identity")
_DEFAULTS = Observation().to_json()
_NUMBERS = {"float": float, "int": int}


class Split(NamedTuple):
    heads: list[bytes]
    tails: list[bytes]
    values: list[float]


class _Thread(threading.local):
    """A decompressor takes longer to make than a small reading takes to unpack, and threads cannot share one."""

    def __init__(self) -> None:
        self.decompress = zstandard.ZstdDecompressor().decompress


_thread = _Thread()


def split(observations: Sequence[Observation]) -> Split:
    parts = Split([], [], [])
    for each in observations:
        fields = each.to_json()
        parts.heads.append(to_json({name: fields.pop(name) for name in _HEAD})[:-1].encode())
        tail = _tail(each, fields)
        parts.tails.append(f",{to_json(tail)[1:]}".encode() if tail else b"}")
        parts.values.append(0.0 if each.value is None else each.value)
    return parts


class Baseline:
    """For one thread at a time."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        """As it is stored."""
        count, numbers, text = _frames(content)
        self._text = _thread.decompress(text)
        lines = self._text.split(b"\n")
        self._heads, self._tails = lines[0::2], lines[1::2]
        self._bits = struct.unpack(f"<{count}Q", _interleaved(_thread.decompress(numbers), _VALUE))

    @classmethod
    def of(cls, reading: Split) -> "Baseline":
        """The reading must have an observation."""
        lines = itertools.chain.from_iterable(zip(reading.heads, reading.tails, strict=True))
        text = zstandard.ZstdCompressor(_LEVEL).compress(b"\n".join(lines))
        return cls(_joined(len(reading.values), _planes(_doubles(reading.values), _VALUE), text))

    def pack(self, reading: Split) -> bytes:
        known, new = {head: position for position, head in enumerate(self._heads)}, dict[bytes, int]()
        positions = [
            known[head] if head in known else new.setdefault(head, len(self._heads) + len(new))
            for head in reading.heads
        ]
        steps = struct.pack(f"<{len(positions)}i", *map(operator.sub, positions, [-1, *positions]))
        values = self._xor(_doubles(reading.values), positions, len(new))
        tails = self._tails + [b""] * len(new)
        lines = [
            b"" if tail == tails[at] else tail for tail, at in zip(reading.tails, positions, strict=True)
        ]
        text = b""
        if any(lines):
            text = zstandard.ZstdCompressor(_LEVEL, self._dictionary).compress(b"\n".join([*lines, *new]))
        return _joined(len(positions), [*_planes(steps, _POSITION), *_planes(values, _VALUE)], text)

    def unpack(self, packed: bytes) -> tuple[Observation, ...]:
        count, numbers, text = _frames(packed)
        numbers = _thread.decompress(numbers)
        lines = self._decompress(text).split(b"\n") if text else [b""] * count
        heads = self._heads + lines[count:]
        steps = struct.unpack(f"<{count}i", _interleaved(numbers[: count * _POSITION], _POSITION))
        positions = list(itertools.accumulate(steps, initial=-1))[1:]
        values = self._xor(_interleaved(numbers[count * _POSITION :], _VALUE), positions, len(lines) - count)
        objects = [heads[at] + (tail or self._tails[at]) for at, tail in zip(positions, lines, strict=False)]
        parsed = json.loads((b"[%b]" % b",".join(objects)).decode())
        return tuple(map(_observation, parsed, struct.unpack(f"<{count}d", values)))

    @functools.cached_property
    def _dictionary(self) -> zstandard.ZstdCompressionDict:
        return zstandard.ZstdCompressionDict(self._text, zstandard.DICT_TYPE_RAWCONTENT)

    @functools.cached_property
    def _decompress(self) -> Callable[[bytes], bytes]:
        return zstandard.ZstdDecompressor(self._dictionary).decompress

    def _xor(self, values: bytes, positions: Sequence[int], new: int) -> bytes:
        earlier = struct.pack(f"<{len(positions)}Q", *map((self._bits + (0,) * new).__getitem__, positions))
        return (int.from_bytes(values) ^ int.from_bytes(earlier)).to_bytes(len(values))


def _tail(observation: Observation, fields: dict[str, Json]) -> dict[str, Json]:
    """Fields that have their default are left out, and the key `value` never holds the number.

    It is null if there is no value. If a source repeats the value in `data`, as a row's column does, it gives
    that key and the number's type, so that the tail stays the same from one reading to the next.
    """
    tail = {name: each for name, each in fields.items() if name != "value" and _DEFAULTS.get(name) != each}
    value, data = observation.value, observation.data
    if value is None:
        return tail | {"value": None}
    for key, each in data.items() if isinstance(data, dict) else ():
        kind = type(each)
        if kind in (int, float) and each == value and repr(kind(value)) == repr(each):  # 0.0 == -0.0
            return tail | {"data": data | {key: None}, "value": [key, kind.__name__]}
    return tail


def _observation(fields: dict[str, Json], value: float) -> Observation:
    if "value" not in fields:
        fields["value"] = value
    elif fields["value"] is not None:
        key, kind = fields["value"]
        fields["data"][key], fields["value"] = _NUMBERS[kind](value), value
    return Observation(**fields)


def _doubles(values: Sequence[float]) -> bytes:
    return struct.pack(f"<{len(values)}d", *values)


def _planes(numbers: bytes, width: int) -> list[bytes]:
    return [numbers[place::width] for place in range(width)]


def _interleaved(planes: bytes, width: int) -> bytes:
    numbers, count = bytearray(len(planes)), len(planes) // width
    for place in range(width):
        numbers[place::width] = planes[place * count : (place + 1) * count]
    return bytes(numbers)


def _joined(count: int, planes: Sequence[bytes], text: bytes) -> bytes:
    """Each plane is a block of its own, which gives it its own entropy table."""
    stream = zstandard.ZstdCompressor(_LEVEL).compressobj(sum(map(len, planes)))
    blocks = (stream.compress(each) + stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK) for each in planes)
    numbers = b"".join(blocks) + stream.flush()
    return _HEADER.pack(count, len(numbers)) + numbers + text


def _frames(stored: bytes) -> tuple[int, bytes, bytes]:
    count, size = _HEADER.unpack_from(stored)
    return count, stored[_HEADER.size : _HEADER.size + size], stored[_HEADER.size + size :]
