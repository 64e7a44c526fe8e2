"""A screen of panes with its keys, each of which is implemented in a module of `actions`."""

from functools import cached_property
from inspect import isawaitable
from typing import TYPE_CHECKING, ClassVar

from textual.binding import BindingType

from jobtop.query.terms import Query
from jobtop.ui.bindings import bind, bind_to
from jobtop.ui.panes.base import CopyText, Pane, ShowMessage, ShowTab
from jobtop.ui.screens.actions.attach import AttachActions
from jobtop.ui.screens.actions.base import ActionGroup
from jobtop.ui.screens.actions.clipboard import ClipboardActions, copy_and_confirm
from jobtop.ui.screens.actions.exchanges import ExchangeActions
from jobtop.ui.screens.actions.export import ExportActions
from jobtop.ui.screens.actions.filtering import FilterActions
from jobtop.ui.screens.actions.notices import NoticeActions
from jobtop.ui.screens.actions.pane_focus import PaneFocusActions
from jobtop.ui.screens.actions.rows import RowActions
from jobtop.ui.screens.actions.sources import SourceActions
from jobtop.ui.screens.actions.time_travel import TimeTravelActions
from jobtop.ui.screens.actions.usage import UsageActions
from jobtop.ui.screens.base import PaneScreen

if TYPE_CHECKING:
    from jobtop.ui.widgets.filter_bar import FilterBar

_ACTION_GROUPS: tuple[type[ActionGroup], ...] = (
    TimeTravelActions,
    FilterActions,
    PaneFocusActions,
    RowActions,
    AttachActions,
    NoticeActions,
    UsageActions,
    ExchangeActions,
    ExportActions,
    ClipboardActions,
    SourceActions,
)


class MonitorScreen(PaneScreen):
    """The base of the dashboard and of every screen of panes that it leads to. It routes keys to action groups."""

    BINDINGS: ClassVar[list[BindingType]] = [
        *(bind_to(name, f"delegate({name!r})") for group in _ACTION_GROUPS for name in group.action_names()),
        *bind("back", "help"),
    ]

    @cached_property
    def _group_by_action(self) -> dict[str, ActionGroup]:
        groups = [group(self) for group in _ACTION_GROUPS]
        return {name: group for group in groups for name in group.action_names()}

    @property
    def filtering(self) -> FilterActions:
        """The action group that owns the filter bar."""
        group = self._group_by_action["filter"]
        assert isinstance(group, FilterActions)
        return group

    async def action_delegate(self, name: str) -> None:
        """Run an action of the keymap, in the group that implements it."""
        result = getattr(self._group_by_action[name], f"action_{name}")()
        if isawaitable(result):
            await result

    def action_back(self) -> None:
        if self.is_zoomed:
            self.toggle_zoom()
        elif self.filter.text:
            self.set_filter(Query())
        elif self.breadcrumb:
            self.app.pop_screen()

    def action_help(self) -> None:
        from jobtop.ui.dialogs.help import HelpDialog

        self.app.push_screen(HelpDialog(self.context))

    def focus_current_pane(self) -> None:
        if not self.filtering.is_bar_open:
            super().focus_current_pane()

    def on_filter_bar_changed(self, event: "FilterBar.Changed") -> None:
        self.filtering.apply_edit(event)

    def on_copy_text(self, message: CopyText) -> None:
        copy_and_confirm(self, message.text)

    def on_show_message(self, message: ShowMessage) -> None:
        self.footer.show_message(message.text, "muted")

    def on_show_tab(self, message: ShowTab) -> None:
        self.show_pane(message.pane)

    def on_descendant_focus(self) -> None:
        """Make a clicked pane the current one, and close the filter bar."""
        if isinstance(self.focused, Pane) and (self.focused is not self.pane or self.filtering.is_bar_open):
            self.filtering.close_bar()
            self.show_pane(self.focused)
