"""What an export consists of: a table, and the format that writes it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from jobtop.views.base.columns import Column
from jobtop.views.base.view import View


def exported_columns(view: View[Any]) -> list[Column[Any]]:
    """Return the columns that a program gets of a view's row: all but the derived ones."""
    return [column for column in view.columns if not column.is_derived]


@dataclass(frozen=True)
class ExportTable:
    """Rows that are filtered, sorted and ready to write, with the columns to write of them."""

    columns: Sequence[Column[Any]]
    rows: Sequence[Any]
    notes: Sequence[str] = ()
    """What a reader must know, such as that rows are missing. Only the formats for people have room for it."""
    has_header: bool = True
    """False for rows that continue an earlier table, in a format that is written line by line."""
    least_widths: Sequence[int] = ()
    """For aligned text that continues an earlier table, the widths that its columns had."""
    headings: Mapping[str, str] = field(default_factory=dict)
    """By column id, the headings that the sources have their own word for."""
    why_empty: str | None = None
    """For people, why there are no rows, unless it is the filter. It is no part of the file."""

    @property
    def titles(self) -> list[str]:
        """Each column's heading, for people."""
        return [self.headings.get(column.id, column.title) for column in self.columns]


@dataclass(frozen=True)
class Format:
    """An export format. Calling it with a table yields the pieces of the file."""

    write: Callable[[ExportTable], Iterator[str | bytes]]
    extensions: Sequence[str] = ()
    """The file extensions that mean it, other than its name."""
    file_name: str | None = None
    """A conventional name, or end of a name, that means it whatever the extension."""
    is_for_people: bool = False
    """Whether it gets the main columns as the screen shows them, and not every column's raw value."""
    is_binary: bool = False
    """Whether it is compressed in itself, so that a terminal cannot show it."""
    view: View[Any] | None = None
    """For another system's file of one job, the only view that it can hold. That view's rows are `Entry`s."""
    holds_row: Callable[[Any], bool] = lambda row: True
    """Whether such a file has a place for a row."""

    @property
    def holds_one_job(self) -> bool:
        """Whether it is another system's file, which holds one job and has fields of its own."""
        return self.view is not None

    def __call__(self, table: ExportTable) -> Iterator[str | bytes]:
        return self.write(table)
