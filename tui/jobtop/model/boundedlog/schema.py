"""What a bounded log needs to know about its type of row."""

from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Generic, TypeVar

from msgspec import Struct

from jobtop.model.boundedlog.masks import Mask, Match, RowBlock
from jobtop.model.boundedlog.packing import Packer


class NumberedRow(Struct, frozen=True, gc=False):
    """The base class of a bounded log's rows."""

    number: int
    """Its position in the log, counted from 0 and never used again."""


R = TypeVar("R", bound=NumberedRow)


class RowSchema(Struct, Generic[R], frozen=True):
    """Describes a type of row: how to pack it, and which rows get special treatment."""

    row_type: type[R]
    packers: Mapping[str, Packer]
    """How to pack each field but `number`, in the order of the fields."""
    index_field: str | None = None
    """A text field by which a scan can skip whole chunks."""
    open_marker: tuple[str, str] | None = None
    """The field and value that mark a row as open. Such a row will still change, and so is kept unpacked too."""
    notable: Match | None = None
    """Selects the rows that a full log drops last."""

    def __post_init__(self) -> None:
        if ("number", *self.packers) != self.row_type.__struct_fields__:
            raise ValueError(f"expected a packer for each field of {self.row_type.__name__} but number, in order")

    def open_mask(self, block: RowBlock) -> Mask:
        """Select the open rows of a block."""
        if self.open_marker is None:
            return 0
        field, value = self.open_marker
        return block.among(field, (value,))

    def any_open(self, rows: Iterable[R]) -> bool:
        """Whether any of some unpacked rows is open."""
        if self.open_marker is None:
            return False
        field, value = self.open_marker
        return value in map(attrgetter(field), rows)

    def without_open(self, rows: Iterable[R]) -> list[R]:
        """Return the unpacked rows that are not open."""
        if self.open_marker is None:
            return list(rows)
        field, value = self.open_marker
        return [row for row in rows if getattr(row, field) != value]
