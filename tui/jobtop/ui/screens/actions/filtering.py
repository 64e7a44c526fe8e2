"""The key that opens the filter bar, and what is typed there."""

from typing import TYPE_CHECKING

from jobtop.ui.panes.base import Pane
from jobtop.ui.screens.actions.base import ActionGroup
from jobtop.ui.screens.base import PaneScreen

if TYPE_CHECKING:
    from jobtop.ui.widgets.filter_bar import FilterBar


class FilterActions(ActionGroup):
    """Shows the filter bar in place of the footer, and applies its text to the screen."""

    def __init__(self, screen: PaneScreen) -> None:
        super().__init__(screen)
        self._bar: FilterBar | None = None

    @property
    def is_bar_open(self) -> bool:
        """Whether the user is editing the filter."""
        return self._bar is not None

    async def action_filter(self) -> None:
        await self.open_bar()

    async def open_bar(self, added_text: str = "") -> None:
        """Start editing the screen's filter, with some text after it."""
        from jobtop.ui.widgets.filter_bar import FilterBar

        if self._bar is not None:
            return
        bar = FilterBar(self.context, f"{self.screen.filter.text} {added_text}".lstrip())
        self.screen.footer.display = False
        await self.screen.mount(bar)
        # It counts as open only now, or a pane that got the focus just before would close it while it mounts.
        self._bar = bar
        self.screen.set_focus(bar.input)

    def apply_edit(self, edit: "FilterBar.Changed") -> None:
        """Filter the screen by the bar's new text. An edit that arrives after the bar has closed is dropped."""
        if self._bar is None:
            return
        self.screen.set_filter(edit.query)
        if edit.is_final:
            self.close_bar()

    def close_bar(self) -> None:
        """Bring the footer back, and keep the filter as it is."""
        if self._bar is None:
            return
        if not isinstance(self.screen.focused, Pane):
            self.screen.set_focus(self.screen.pane)
        self._bar.display = False
        self._bar.remove()
        self._bar = None
        self.screen.footer.display = True
