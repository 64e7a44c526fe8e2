"""Encodes the whole model exactly, so that a keyframe can be kept on disk.

It is a pickle that may name only the model's own classes, so a forged one can run nothing. It suits only the code that
wrote it. Large tables and the log's chunks are written as pages of their own, which one keyframe shares with the next.
"""

import pickle
import sys
from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import fields
from io import BytesIO
from itertools import chain
from operator import is_
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, astuple, replace

from jobtop.model.boundedlog.chunk import Chunk
from jobtop.model.boundedlog.packing import HashIndex, PackedColumn
from jobtop.model.fleet import Fleet
from jobtop.model.records import blank_record
from jobtop.model.snapshot import Mutable
from jobtop.model.stream import Stream

_PAGE_ITEMS = 1000
_OWN_MODULES = ("jobtop.model.", "jobtop.protocol.events", "jobtop.sources.files.", "jobtop.history.event_store")
_OWN_BASES = (Mutable, PackedColumn, Chunk, Struct, tuple)
_NOT_SAVED = {Fleet: ("baseline", "since"), Stream: ("listener", "address", "fixed_epoch")}
"""What belongs to one run of a command, and is no result of its events."""

PageAddress = Hashable
Pages = dict[PageAddress, Any]
"""The pages of one keyframe, by where each is kept."""


class _Call(NamedTuple):
    """Stands in a pickle for the result of a function."""

    function: Callable[..., object]
    arguments: tuple[object, ...]


class _TablePage(NamedTuple):
    """A run of a dict's items, or of a list's."""

    keys: list[Any] | None
    values: list[Any]

    def is_same_as(self, other: "_TablePage") -> bool:
        return self.keys == other.keys and all(map(is_, self.values, other.values))


def encode_model(
    fleet: Fleet, extra: object, known: Pages, write_page: Callable[[bytes], PageAddress]
) -> tuple[bytes, Pages]:
    """Return a model and some plain data as bytes, and the pages that those refer to. `known` ones are not written."""
    encoder = _Encoder(fleet, known, write_page)
    return encoder.encode((fleet, extra)), encoder.pages


def decode_model(data: bytes, like: Fleet, known: Pages, read_page: Callable[[Any], bytes]) -> tuple[Fleet, Any, Pages]:
    """Return what `encode_model` was given, with the settings of `like`, and its pages. `known` ones are not read."""
    decoder = _Decoder(like, known, read_page)
    fleet, extra = decoder.decode(data)
    for own, other in ((fleet, like), *zip(fleet.streams, like.streams, strict=True)):
        for name in _NOT_SAVED[type(own)]:
            setattr(own, name, None if name == "listener" else getattr(other, name))
    return fleet, extra, decoder.pages


def overwrite_model(fleet: Fleet, saved: Fleet) -> None:
    """Give a model, which others already hold, the state of a decoded one."""
    for own, other in ((fleet, saved), *zip(fleet.streams, saved.streams, strict=True)):
        for name, value in _attributes(other).items():
            if name != "streams":
                setattr(own, name, value)


def _attributes(value: Mutable) -> dict[str, Any]:
    state: Any = value.__getstate__()
    found = {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state or {}
    return {name: item for name, item in found.items() if name not in _NOT_SAVED.get(type(value), ())}


def _settings_of(fleet: Fleet) -> list[object]:
    """Return the objects that a model refers to and that come from the user's options or from the code."""
    return [fleet.slow_rules, *(log.schema for log in fleet.registry.logs)]


def _key_of(page: object) -> Hashable:
    if type(page) is _TablePage:
        return id(page.values[0]), len(page.values), page.keys[0] if page.keys else None
    return id(page)


class _Encoder:
    def __init__(self, fleet: Fleet, known: Pages, write_page: Callable[[bytes], PageAddress]) -> None:
        self.pages: Pages = {}
        self._known = {_key_of(page): (address, page) for address, page in known.items()}
        self._write_page = write_page
        self._settings = {id(setting): index for index, setting in enumerate(_settings_of(fleet))}

    def encode(self, value: object) -> bytes:
        _Pickler(output := BytesIO(), self._reduce).dump(value)
        return output.getvalue()

    def _reduce(self, value: Any) -> Any:
        if type(value) is _Call:
            return tuple(value)
        if id(value) in self._settings:
            return _setting, (self._settings[id(value)],)
        if isinstance(value, Mutable):
            return _new_mutable, (type(value), {name: self._paged(item) for name, item in _attributes(value).items()})
        if isinstance(value, Struct):
            return _new_record, (type(value), {name: item for name, item in asdict(value).items() if item is not None})
        if isinstance(value, Chunk):
            given = {field.name: getattr(value, field.name) for field in fields(value)}
            # Its hashes hold only within one process.
            given = {name: None if isinstance(item, HashIndex) else item for name, item in given.items()}
            return Chunk, tuple((given | {"columns": self._page(value.columns)}).values())
        return NotImplemented

    def _paged(self, table: Any) -> object:
        """Return a stand-in for a large table of immutable values, or any other value as it is."""
        if type(table) not in (dict, list, deque) or len(table) < _PAGE_ITEMS // 4:
            return table
        keys, values = (list(table), list(table.values())) if type(table) is dict else (None, list(table))
        kind, *other_kinds = set(map(type, values))
        if other_kinds or not issubclass(kind, Struct | tuple | None):
            return table
        pages = [
            self._page(_TablePage(keys and keys[start : start + _PAGE_ITEMS], values[start : start + _PAGE_ITEMS]))
            for start in range(0, len(values), _PAGE_ITEMS)
        ]
        return _Call(_join_pages, (deque(maxlen=table.maxlen) if type(table) is deque else type(table)(), pages))

    def _page(self, page: object) -> _Call:
        address, known = self._known.get(_key_of(page), (None, None))
        if known is None or (type(page) is _TablePage and not page.is_same_as(known)):
            is_records = type(page) is _TablePage and isinstance(page.values[0], Struct)
            address = self._write_page(self.encode(_by_column(page) if is_records else page))
        self.pages[address] = page
        return _Call(_page, (address,))


class _Pickler(pickle.Pickler):
    def __init__(self, output: BytesIO, reduce: Callable[[Any], Any]) -> None:
        super().__init__(output, pickle.HIGHEST_PROTOCOL)
        self._reduce = reduce

    def reducer_override(self, value: Any) -> Any:
        return self._reduce(value)


def _by_column(page: Any) -> _TablePage:
    values: Any = _Call(_new_records, _as_columns(page.values))
    return _TablePage(page.keys, values)


def _as_columns(records: Sequence[Struct]) -> tuple[type[Struct], dict[str, Sequence[object]]]:
    """Return records of one type as a column for each field that any of them has."""
    kind = type(records[0])
    columns = zip(kind.__struct_fields__, zip(*map(astuple, records), strict=True), strict=True)
    return kind, {field: column for field, column in columns if column.count(None) < len(column)}


class _Decoder:
    def __init__(self, like: Fleet, known: Pages, read_page: Callable[[Any], bytes]) -> None:
        self.pages: Pages = {}
        self._known = known
        self._read_page = read_page
        self._settings = _settings_of(like)

    def decode(self, data: bytes) -> Any:
        return _Unpickler(data, {_setting.__name__: self._settings.__getitem__, _page.__name__: self._page}).load()

    def _page(self, address: PageAddress) -> object:
        page = self._known[address] if address in self._known else self.decode(self._read_page(address))
        self.pages[address] = page
        return page


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, own_functions: Mapping[str, object]) -> None:
        super().__init__(BytesIO(data))
        self._own_functions = own_functions

    def find_class(self, module: str, name: str) -> Any:
        if module == __name__ and name in self._own_functions:
            return self._own_functions[name]
        found = vars(sys.modules.get(module, object)).get(name)
        is_own = module.startswith(_OWN_MODULES) and isinstance(found, type) and issubclass(found, _OWN_BASES)
        if not is_own and not any(found is allowed for allowed in _ALLOWED):
            raise pickle.UnpicklingError(f"{module}.{name} is no part of the model")
        return found


# What a pickle calls. A decoder has its own in place of the first two.


def _setting(index: int) -> object:
    raise NotImplementedError


def _page(address: PageAddress) -> object:
    raise NotImplementedError


def _new_mutable(kind: type[Mutable], attributes: Mapping[str, object]) -> Mutable:
    value = Mutable.__new__(kind)
    for name, item in attributes.items():
        setattr(value, name, item)
    return value


def _new_record(kind: type[Struct], known_fields: Mapping[str, object]) -> Struct:
    blank: Struct = blank_record(kind)
    return replace(blank, **known_fields)


def _new_records(kind: type[Struct], columns: Mapping[str, Sequence[object]]) -> list[Struct]:
    blank = blank_record(kind)
    return [replace(blank, **dict(zip(columns, row, strict=False))) for row in zip(*columns.values(), strict=True)]


def _join_pages(table: Any, pages: Sequence[_TablePage]) -> object:
    values = chain.from_iterable(page.values for page in pages)
    if type(table) is dict:
        table.update(zip(chain.from_iterable(page.keys or () for page in pages), values, strict=True))
    else:
        table.extend(values)
    return table


_ALLOWED = (
    *(_TablePage, _new_mutable, _new_record, _new_records, _join_pages),
    *(Counter, defaultdict, deque, range, array, array("d").__reduce_ex__(pickle.HIGHEST_PROTOCOL)[0]),
)
