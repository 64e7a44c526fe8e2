"""The exchange log of all sources: bounded, and last to drop what went wrong."""

from collections.abc import Collection, Iterator, Sequence

from jobtop.model.boundedlog.chunk import RowUpdater
from jobtop.model.boundedlog.masks import Match
from jobtop.model.boundedlog.store import RowStore
from jobtop.model.exchanges.rows import ExchangeRow
from jobtop.model.snapshot import Mutable


class KeptRows(Mutable):
    """The newest rows, all of them, and before those the notable ones."""

    __slots__ = ("next_number", "recent", "retained")

    def __init__(self) -> None:
        self.retained = RowStore()
        self.recent = RowStore()
        self.next_number = 0

    def __len__(self) -> int:
        return len(self.retained) + len(self.recent)

    def __iter__(self) -> Iterator[ExchangeRow]:
        for numbers in self.scan(None, lambda row: row):
            yield from filter(None, map(self.get, numbers))

    def get(self, number: int) -> ExchangeRow | None:
        return self.store_for(number).get(number)

    def store_for(self, number: int) -> RowStore:
        return self.recent if number >= self.recent.floor else self.retained

    def scan(
        self, match: Match | None, aged: RowUpdater, start: int = 0, only_jobs: Collection[str] | None = None
    ) -> Iterator[Sequence[int]]:
        for shelf in (self.retained, self.recent):
            yield from shelf.scan(match, aged, start, only_jobs)
