"""Columns packed into arrays, and compressed: about a twentieth of the memory of one object for each value."""

import struct
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, count, repeat
from math import nan
from typing import Any

import orjson

from jobtop.model.boundedlog.masks import Mask, full_mask, mask_of
from jobtop.model.compression import compress, decompress
from jobtop.text.matching import fold_case

_SLICE_ROWS = 64
_SLICE_END = b"\n"
"""The separator between slices, which orjson never writes."""
_ALL_BYTES = bytes(range(256))
_MAX_CODED_OBJECTS = 128
_KEY_MASK = 2**20 - 1
_NEITHER_MARK_NOR_QUOTE = bytes(set(range(256)) - set(b'\2"'))
_QUOTE_TO_ZERO = bytes.maketrans(b'"', b"\0")


class PackedColumn:
    """One field's values for all rows of a chunk. Its tests are those of `RowBlock`."""

    def __getitem__(self, index: int) -> Any:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError

    def take(self, indexes: Sequence[int]) -> list[Any]:
        """Return the values at some ascending indexes."""
        return list(map(self.__getitem__, indexes))

    def where(self, test: Callable[[Any], bool]) -> Mask:
        raise NotImplementedError

    def among(self, values: Collection[str]) -> Mask:
        return self.where(values.__contains__)

    def containing(self, needle: str) -> Mask:
        return self.where(lambda text: needle in fold_case(text))


Packer = Callable[[Sequence[Any]], PackedColumn]
"""Packs the values of one column of a chunk."""


class ConstantColumn(PackedColumn):
    """A column in which every row has the same value."""

    def __init__(self, value: object, size: int) -> None:
        self._value = value
        self._size = size

    def __getitem__(self, index: int) -> object:
        return self._value

    def __iter__(self) -> Iterator[object]:
        return repeat(self._value, self._size)

    def where(self, test: Callable[[Any], bool]) -> Mask:
        return full_mask(self._size) if self._value is not None and test(self._value) else 0


class IntegerColumn(PackedColumn):
    """A column of known integers, in an array or range."""

    def __init__(self, values: Sequence[int]) -> None:
        self._values = values

    def __getitem__(self, index: int) -> object:
        return self._values[index]

    def __iter__(self) -> Iterator[object]:
        return iter(self._values)

    def where(self, test: Callable[[Any], bool]) -> Mask:
        return mask_of(map(test, self._values))


class FloatColumn(PackedColumn):
    """A column of numbers, as a compressed array. Unknown values are stored as NaN."""

    def __init__(self, values: Sequence[float]) -> None:
        """Raise `struct.error` if any is not a number."""
        self._data = compress(struct.pack(f"{len(values)}d", *values))

    def __getitem__(self, index: int) -> object:
        value = _read_floats(self._data)[index]
        return value if value == value else None

    def __iter__(self) -> Iterator[object]:
        return iter([value if value == value else None for value in _decode_floats(self._data)])

    def take(self, indexes: Sequence[int]) -> list[Any]:
        values = map(_decode_floats(self._data).__getitem__, indexes)
        return [value if value == value else None for value in values]

    def where(self, test: Callable[[Any], bool]) -> Mask:
        return mask_of([value == value and test(value) for value in _decode_floats(self._data)])


class CodedColumn(PackedColumn):
    """A column with at most 256 distinct values: each of those once, and a byte for each row."""

    def __init__(self, values: Iterable[Any], decode: Callable[[Any], Any] | None = None) -> None:
        """Raise ValueError if there are too many. `decode` is for values that had to be encoded to be hashed."""
        code_of: dict[Any, int] = defaultdict(count().__next__)
        self._codes = bytes(map(code_of.__getitem__, values))
        self._distinct = tuple(map(decode, code_of) if decode else code_of)

    def __getitem__(self, index: int) -> object:
        return self._distinct[self._codes[index]]

    def __iter__(self) -> Iterator[object]:
        return map(self._distinct.__getitem__, self._codes)

    def where(self, test: Callable[[Any], bool]) -> Mask:
        verdicts = bytes([value is not None and test(value) for value in self._distinct])
        return mask_of(self._codes.translate(verdicts.ljust(256))) if 1 in verdicts else 0


class JsonColumn(PackedColumn):
    """A column of values that mostly differ, as compressed JSON arrays. They are short, to read one value quickly."""

    def __init__(self, values: Sequence[Any]) -> None:
        self._data = compress(_encode_slices(values))

    def __getitem__(self, index: int) -> Any:
        return _read_slice(self._data, index // _SLICE_ROWS)[index % _SLICE_ROWS]

    def __iter__(self) -> Iterator[Any]:
        return _decode_slices(decompress(self._data))

    def take(self, indexes: Sequence[int]) -> list[Any]:
        # Past the caches, which are for rows that will be read again.
        slices = decompress(self._data).split(_SLICE_END)
        parsed = {number: orjson.loads(slices[number]) for number in {index // _SLICE_ROWS for index in indexes}}
        return [parsed[index // _SLICE_ROWS][index % _SLICE_ROWS] for index in indexes]

    def where(self, test: Callable[[Any], bool]) -> Mask:
        return mask_of([each is not None and test(each) for each in self])


class TextColumn(JsonColumn):
    """A `JsonColumn` of text, which can be searched without parsing it, and often without decompressing it."""

    def __init__(self, values: Sequence[str | None]) -> None:
        encoded = _encode_slices(values)
        self._data = compress(encoded)
        folded = _fold(encoded)
        self._is_folded = folded == encoded
        self._alphabet = _ALL_BYTES.translate(None, _ALL_BYTES.translate(None, folded))
        """Each byte that occurs in the JSON, once its case is folded."""
        self._is_all_known = None not in values

    def containing(self, needle: str) -> Mask:
        wanted = orjson.dumps(needle)[1:-1]
        if wanted.translate(None, self._alphabet):
            return 0
        folded = decompress(self._data) if self._is_folded else _fold(decompress(self._data))
        if wanted not in folded:
            return 0
        if self._is_all_known and b"\\" not in self._alphabet:
            return _strings_containing(folded, wanted)
        return mask_of([text is not None and needle in text for text in _decode_slices(folded)])

    def among(self, values: Collection[str]) -> Mask:
        return mask_of(map(values.__contains__, self))


class HashIndex:
    """Finds at once that none of some values is in a column. It holds short hashes, so a yes is only a maybe."""

    def __init__(self, values: Iterable[str | None]) -> None:
        self._keys = "".join(self.keys(values))

    @staticmethod
    def keys(values: Iterable[str | None]) -> list[str]:
        """Return the hashes that `may_hold` takes. Each is a character, which is quick to find without any sorting."""
        return [chr(code & _KEY_MASK) for code in map(hash, values)]

    def may_hold(self, keys: Iterable[str]) -> bool:
        """Whether any of the values with these `keys` may be in the column."""
        return any(map(self._keys.__contains__, keys))


def _strings_containing(json: bytes, needle: bytes) -> Mask:
    """Search JSON that has only strings and no escapes, without parsing it. Every second quote ends a string."""
    marks = json.replace(needle, b"\2".ljust(len(needle))).translate(None, _NEITHER_MARK_NOR_QUOTE)
    # Replacing bytes with as many is several times faster.
    return mask_of(marks.replace(b'\2"', b"\2\1").translate(_QUOTE_TO_ZERO, b"\2")[1::2])


def _decode_floats(data: bytes) -> Sequence[float]:
    return array("d", decompress(data))


_read_floats = lru_cache(maxsize=128)(_decode_floats)


def _encode_slices(values: Sequence[Any]) -> bytes:
    starts = range(0, len(values), _SLICE_ROWS)
    return _SLICE_END.join([orjson.dumps(values[start : start + _SLICE_ROWS]) for start in starts])


def _decode_slices(encoded: bytes) -> Iterator[Any]:
    return chain.from_iterable(map(orjson.loads, encoded.split(_SLICE_END)))


def _fold(text: bytes) -> bytes:
    return text.lower() if text.isascii() else fold_case(text.decode()).encode()


@lru_cache(maxsize=256)
def _read_slice(data: bytes, number: int) -> list[Any]:
    values: list[Any] = orjson.loads(_slices_of(data)[number])
    return values


@lru_cache(maxsize=16)
def _slices_of(data: bytes) -> list[bytes]:
    return decompress(data).split(_SLICE_END)


def rising_integers(values: Sequence[int]) -> Sequence[int]:
    """Pack ascending integers, as a range if they are consecutive."""
    return range(values[0], values[-1] + 1) if values[-1] - values[0] == len(values) - 1 else array("q", values)


def integers(values: Sequence[int]) -> PackedColumn:
    """Pack a column of integers, none of them unknown."""
    counting = range(values[0], values[0] + len(values))
    return IntegerColumn(
        counting if values[-1] == counting[-1] and tuple(values) == tuple(counting) else array("q", values)
    )


def floats(values: Sequence[Any]) -> PackedColumn:
    """Pack a column of numbers, some of which may be None."""
    try:
        return FloatColumn(values)
    except struct.error:
        return FloatColumn([nan if value is None else value for value in values])


def repetitive_texts(values: Sequence[str | None]) -> PackedColumn:
    """Pack a column of text that usually has few distinct values."""
    try:
        return CodedColumn(values)
    except ValueError:
        return TextColumn(values)


def objects(values: Sequence[dict[str, Any] | None]) -> PackedColumn:
    """Pack a column of JSON objects, which may have few distinct values or many."""
    # Parsed objects take several times the room of their JSON, so they are kept only if they repeat often.
    encoded = [bytes(memoryview(orjson.dumps(value))) for value in values]
    return CodedColumn(encoded, orjson.loads) if len(set(encoded)) <= _MAX_CODED_OBJECTS else JsonColumn(values)


def pack(values: Sequence[Any], packer: Packer) -> PackedColumn:
    """Pack a column with `packer`, unless all of its values are the same."""
    is_constant = values[0] == values[-1] and values.count(values[0]) == len(values)
    return ConstantColumn(values[0], len(values)) if is_constant else packer(values)
