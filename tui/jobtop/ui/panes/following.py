"""The base of the tables that show a log."""

from typing import TypeVar

from jobtop.ui.panes.table import TablePane
from jobtop.ui.styled_text import Line, join_lines
from jobtop.views.base.sorting import Sort

R = TypeVar("R")


class FollowingTable(TablePane[R]):
    """A table whose cursor follows the newest row, until the user moves it away or sorts."""

    @property
    def is_following(self) -> bool:
        """Whether the cursor moves to each new row."""
        return self.sort == Sort() and self.selected_key is None

    @property
    def default_position(self) -> int:
        return len(self.rows) - 1 if self.sort == Sort() else 0

    def move_cursor(self, lines: int) -> None:
        super().move_cursor(lines)
        if self.sort == Sort() and lines > 0 and self.cursor == self.default_position:
            self.selected_key = None

    def not_following_text(self) -> str:
        """Return what the border says while the table does not follow."""
        return "not following"

    def position_note(self) -> Line:
        note: Line = []
        if self.rows and self.sort == Sort() and not self.is_following:
            note = [(f"{self.not_following_text()}, {self.context.key_label('bottom')} follows", "bold accent")]
        return join_lines([note, super().position_note()])
