"""The pane that lists nodes one by one."""

from collections.abc import Sequence
from typing import ClassVar

from textual.binding import BindingType

from jobtop.protocol.events import Node
from jobtop.text.noderange import fold_names
from jobtop.text.sanitize import sanitize
from jobtop.ui.bindings import bind
from jobtop.ui.context import UiContext
from jobtop.ui.destinations import JobsOnNode
from jobtop.ui.glyphs import NODE_GLYPHS
from jobtop.ui.panes.base import CopyText
from jobtop.ui.panes.table import TablePane
from jobtop.ui.styled_text import Line, Span, section_rule, shorten, wrap
from jobtop.views.base.columns import Column, Entry
from jobtop.views.nodes import NODES

_MAX_FOLDED_PER_REDRAW = 10_000
"""Folding more names after every change would hold up the keyboard."""


class NodesTable(TablePane[Entry[Node]]):
    """A table of nodes, with their names as a range under it."""

    BINDINGS: ClassVar[list[BindingType]] = bind("copy_range")
    HINTS = ("open", "copy_range", "sort")
    view = NODES

    def __init__(self, context: UiContext) -> None:
        super().__init__(context, id="node-list")
        self._folded_rows: Sequence[Entry[Node]] = ()
        self._folded = ""

    @property
    def node_range(self) -> str:
        """The listed nodes' names, folded as in gpu[01-04]. It is cached until the rows change."""
        if self._folded_rows is not self.rows:
            self._folded_rows, self._folded = self.rows, sanitize(fold_names(row.record.id for row in self.rows))
        return self._folded

    def action_copy_range(self) -> None:
        self.post_message(CopyText(self.node_range if self.current_row() else None))

    def destination_of(self, row: Entry[Node]) -> JobsOnNode:
        return JobsOnNode(row.cluster.name, row.record.id)

    def row_mark(self, row: Entry[Node]) -> Span:
        return NODE_GLYPHS[row.record.state]

    def cell_role(self, column: Column[Entry[Node]], row: Entry[Node]) -> str:
        return NODE_GLYPHS[row.record.state][1] if column.id == "state" else "text"

    def footer_height(self, height: int) -> int:
        return 3 if height > 8 else 0

    def draw_footer(self, width: int, height: int) -> list[Line]:
        if len(self.rows) > _MAX_FOLDED_PER_REDRAW:
            lines: list[Line] = [
                [(f"Too many to show; {self.context.key_label('copy_range')} copies the range.", "muted")]
            ]
        else:
            lines = [[(text, "text")] for text in wrap(shorten(self.node_range, 2 * width), width)]
        return [section_rule("as a range", width), *lines][:height]
