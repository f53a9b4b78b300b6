"""The stored form of a polled reading: what differs from a baseline, compressed with zstd. Nothing is rounded.

An observation is split into its value and a line of JSON with everything else. A baseline holds the lines and
values of one reading. A packed reading holds:

- for each observation, the position of its line, less the position before it, so that an unchanged order
  takes almost no space;
- for each observation, its value's 64 bits, XORed with those of the same line's value in the baseline;
- the lines that the baseline lacks, compressed with the baseline's lines as the dictionary. Their positions
  follow the baseline's.

Numbers are little-endian, and are stored as all first bytes, then all second bytes and so on, because a sign or
an exponent repeats where a fraction does not. Stored rows depend on all of this: a change needs a new column.
"""

import functools
import itertools
import json
import operator
import struct
import threading
from collections.abc import Sequence
from typing import NamedTuple

import zstandard

from standwatch.model import Json, Observation
from standwatch.store.encoding import to_json

_HEADER = struct.Struct("<II")  # how many observations, and the size of the first of two zstd frames
_POSITION, _VALUE = 4, 8  # bytes
_LEVEL = 6
_DEFAULTS = {name: each for name, each in Observation().to_json().items() if name != "value"}
_NUMBERS = {"float": float, "int": int}


class Split(NamedTuple):
    lines: list[bytes]
    values: list[float]


class _Thread(threading.local):
    """A decompressor takes longer to make than a small reading takes to unpack, and threads cannot share one."""

    def __init__(self) -> None:
        self.decompress = zstandard.ZstdDecompressor().decompress


_thread = _Thread()


def split(observations: Sequence[Observation]) -> Split:
    values = [0.0 if each.value is None else each.value for each in observations]
    return Split(list(map(_line, observations)), values)


class Baseline:
    def __init__(self, content: bytes) -> None:
        self.content = content
        """As it is stored."""
        count, numbers, text = _frames(content)
        self._text = _thread.decompress(text)
        self._lines = self._text.split(b"\n")
        self._bits = struct.unpack(f"<{count}Q", _interleaved(_thread.decompress(numbers), _VALUE))

    @classmethod
    def of(cls, reading: Split) -> "Baseline":
        """The reading must have an observation."""
        text = zstandard.ZstdCompressor(_LEVEL).compress(b"\n".join(reading.lines))
        return cls(_joined(len(reading.lines), _planes(_doubles(reading.values), _VALUE), text))

    def pack(self, reading: Split) -> bytes:
        known, new = self._positions, dict[bytes, int]()
        positions = [
            known[line] if line in known else new.setdefault(line, len(self._lines) + len(new))
            for line in reading.lines
        ]
        steps = struct.pack(f"<{len(positions)}i", *map(operator.sub, positions, [-1, *positions]))
        values = self._xor(_doubles(reading.values), positions, len(new))
        text = self._compressed(b"\n".join(new)) if new else b""
        return _joined(len(positions), [*_planes(steps, _POSITION), *_planes(values, _VALUE)], text)

    def unpack(self, packed: bytes) -> tuple[Observation, ...]:
        count, numbers, text = _frames(packed)
        numbers, new = _thread.decompress(numbers), []
        if text:
            new = zstandard.ZstdDecompressor(self._dictionary).decompress(text).split(b"\n")
        steps = struct.unpack(f"<{count}i", _interleaved(numbers[: count * _POSITION], _POSITION))
        positions = list(itertools.accumulate(steps, initial=-1))[1:]
        values = self._xor(_interleaved(numbers[count * _POSITION :], _VALUE), positions, len(new))
        lines = map((self._lines + new).__getitem__, positions)
        parsed = json.loads((b"[%b]" % b",".join(lines)).decode())
        return tuple(map(_observation, parsed, struct.unpack(f"<{count}d", values)))

    @functools.cached_property
    def _positions(self) -> dict[bytes, int]:
        return {line: position for position, line in enumerate(self._lines)}

    @functools.cached_property
    def _dictionary(self) -> zstandard.ZstdCompressionDict:
        return zstandard.ZstdCompressionDict(self._text, zstandard.DICT_TYPE_RAWCONTENT)

    def _compressed(self, text: bytes) -> bytes:
        return zstandard.ZstdCompressor(_LEVEL, self._dictionary).compress(text)

    def _xor(self, values: bytes, positions: Sequence[int], new: int) -> bytes:
        earlier = struct.pack(f"<{len(positions)}Q", *map((self._bits + (0,) * new).__getitem__, positions))
        return (int.from_bytes(values) ^ int.from_bytes(earlier)).to_bytes(len(values))


def _line(observation: Observation) -> bytes:
    """Fields that have their default are left out. The key `value` is there only to say something about it.

    It is null if there is no value. If a source repeats the value in `data`, as a row's column does, it gives
    that key and the number's type, so that the line stays the same from one reading to the next.
    """
    fields = observation.to_json()
    line = {name: each for name, each in fields.items() if _DEFAULTS.get(name, ...) != each}
    value, data = observation.value, observation.data
    if value is not None:
        del line["value"]
        for key, each in data.items() if isinstance(data, dict) else ():
            kind = type(each)
            if kind in (int, float) and each == value and repr(kind(value)) == repr(each):  # 0.0 == -0.0
                line |= {"data": data | {key: None}, "value": [key, kind.__name__]}
                break
    return to_json(line).encode()


def _observation(line: dict[str, Json], value: float) -> Observation:
    if "value" not in line:
        line["value"] = value
    elif line["value"] is not None:
        key, kind = line["value"]
        line["data"][key], line["value"] = _NUMBERS[kind](value), value
    return Observation(**line)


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
