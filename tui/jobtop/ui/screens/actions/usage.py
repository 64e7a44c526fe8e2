"""The key that chooses what usage is grouped by."""

from jobtop.ui.panes.usage import UsageTable
from jobtop.ui.screens.actions.base import ActionGroup


class UsageActions(ActionGroup):
    """Goes to the screen's Usage pane, and asks what to group it by."""

    def action_group_by(self) -> None:
        from jobtop.ui.dialogs.grouping import GroupingDialog

        table = next((pane for pane in self.screen.panes if isinstance(pane, UsageTable)), None)
        if table is None:
            self.screen.footer.show_message("Usage is a tab of the first screen", "muted")
            return
        self.screen.show_pane(table)
        self.screen.app.push_screen(GroupingDialog(self.context, table.by))
