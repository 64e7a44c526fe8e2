"""Columns packed into arrays: about a sixth of the memory of one object for each value."""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import accumulate, count, repeat
from math import nan
from operator import contains
from typing import Any

from jobtop.model.masks import Mask, everything, fold, mask_of


class PackedColumn:
    def __getitem__(self, index: int) -> Any:
        raise NotImplementedError

    def where(self, test: Callable[[Any], bool]) -> Mask:
        raise NotImplementedError

    def among(self, values: Collection[str]) -> Mask:
        return self.where(values.__contains__)

    def containing(self, needle: str) -> Mask:
        return self.where(lambda text: needle in fold(text))


class Constant(PackedColumn):
    def __init__(self, value: object, size: int) -> None:
        self._value = value
        self._size = size

    def __getitem__(self, index: int) -> object:
        return self._value

    def where(self, test: Callable[[Any], bool]) -> Mask:
        return everything(self._size) if self._value is not None and test(self._value) else 0


class Numbers(PackedColumn):
    """Unknown values are stored as NaN."""

    def __init__(self, values: Sequence[Any], typecode: str) -> None:
        self._values = array(typecode, [nan if value is None else value for value in values])

    def __getitem__(self, index: int) -> object:
        value = self._values[index]
        return value if value == value else None

    def where(self, test: Callable[[Any], bool]) -> Mask:
        return mask_of([value == value and test(value) for value in self._values])


class Flags(Numbers):
    def __init__(self, values: Sequence[bool]) -> None:
        super().__init__(values, "B")

    def __getitem__(self, index: int) -> bool:
        return bool(self._values[index])

    def where(self, test: Callable[[Any], bool]) -> Mask:
        return mask_of(self._values.tobytes().translate(bytes([test(False), test(True)]).ljust(256)))


class Texts(PackedColumn):
    """Each distinct text once, in one string, and a code for each row. Code 0 is unknown."""

    def __init__(self, values: Sequence[str | None]) -> None:
        distinct: dict[Any, None] = dict.fromkeys(values)
        distinct.pop(None, None)
        code_of = dict(zip(distinct, count(1)))
        code_of[None] = 0
        self._codes = array("B" if len(code_of) <= 256 else "H", list(map(code_of.__getitem__, values)))
        self._joined = "\0".join(distinct)
        # Offsets leave the separators out: text n starts at `_ends[n] + n`.
        self._ends = array("H" if len(self._joined) < 2**16 else "I", [0, *accumulate(map(len, distinct))])

    def __getitem__(self, index: int) -> str | None:
        code = self._codes[index]
        return self._text(self._joined, code - 1) if code else None

    def where(self, test: Callable[[Any], bool]) -> Mask:
        return self._spread(map(test, self._split(self._joined)))

    def containing(self, needle: str) -> Mask:
        folded = fold(self._joined)
        return self._spread(map(contains, self._split(folded), repeat(needle))) if needle in folded else 0

    def _text(self, joined: str, position: int) -> str:
        return joined[self._ends[position] + position : self._ends[position + 1] + position]

    def _split(self, joined: str) -> list[str]:
        texts = joined.split("\0")
        size = len(self._ends) - 1
        # A text may hold the separator itself.
        return texts if len(texts) == size else [self._text(joined, position) for position in range(size)]

    def _spread(self, hits: Iterable[bool]) -> Mask:
        """Turn a verdict for each distinct text into one for each row."""
        by_code = b"\0" + bytes(hits)
        if len(by_code) > len(self._codes):
            return mask_of(by_code[1:])
        if self._codes.typecode == "B":
            return mask_of(self._codes.tobytes().translate(by_code.ljust(256)))
        return mask_of(map(by_code.__getitem__, self._codes)) if 1 in by_code else 0


class IndexedTexts(Texts):
    """Texts that can say at once that a value is not among them."""

    def __init__(self, values: Sequence[str | None]) -> None:
        super().__init__(values)
        self._hashes = array("q", sorted(map(hash, set(values))))

    def among(self, values: Collection[str]) -> Mask:
        if len(values) < len(self._hashes) and not any(map(self._may_hold, values)):
            return 0
        return super().among(values)

    def _may_hold(self, value: str) -> bool:
        position = bisect_left(self._hashes, hash(value))
        return position < len(self._hashes) and self._hashes[position] == hash(value)


def pack(values: Sequence[Any], kind: Callable[[Sequence[Any]], PackedColumn]) -> PackedColumn:
    is_constant = values[0] == values[-1] and values.count(values[0]) == len(values)
    return Constant(values[0], len(values)) if is_constant else kind(values)
