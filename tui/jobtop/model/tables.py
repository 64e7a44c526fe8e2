"""What every table of records provides, so that the rest of the model need not know each by name."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from itertools import compress
from operator import is_not
from typing import Any, Self, TypeVar

from jobtop.model.snapshot import Mutable
from jobtop.protocol.events import Event

V = TypeVar("V")


class RecordTable(Mutable, ABC):
    """One kind of a cluster's records, such as its nodes.

    To add a kind, subclass this, give its event a case in `Cluster.apply`, and list the table in `Cluster.tables`. It
    then reaches a relay's viewers and recordings (`to_events`), the history's budget, the cluster's `version` and its
    counts of evictions.
    """

    __slots__ = ("evicted", "version")

    def __init__(self) -> None:
        self.version = 0
        """Grows with every change."""
        self.evicted = 0
        """How many records were dropped to stay within the table's bound."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def records(self) -> Iterable[Event]:
        """Return the events that would rebuild this table. A stored record is such an event."""

    @abstractmethod
    def records_not_in(self, newer: Self) -> list[Any]:
        """Return the records that a later snapshot of this table no longer shares with it."""

    @abstractmethod
    def clear(self) -> None:
        """Remove every record."""


def values_not_in(older: Mapping[Any, V], newer: Mapping[Any, V]) -> list[V]:
    """Return the values of `older` that `newer` has replaced or removed, by identity."""
    # No Python loop: this runs over whole tables in the middle of ingest.
    is_replaced = map(is_not, older.values(), map(newer.get, older))
    return list(compress(older.values(), is_replaced))
