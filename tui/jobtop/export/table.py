"""The export formats. Each turns rows into pieces of text, and keeps outside text from acting as anything else."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jobtop.views.base.columns import Column


@dataclass(frozen=True)
class ExportTable:
    columns: Sequence[Column[Any]]
    rows: Sequence[Any]
    notes: Sequence[str] = ()
    """What a reader must know, such as that rows are missing. Only the formats for people have room for it."""
