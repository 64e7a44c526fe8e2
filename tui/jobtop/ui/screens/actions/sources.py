"""The keys that are about the sources themselves."""

from jobtop.ui.screens.actions.base import ActionGroup


class SourceActions(ActionGroup):
    """Shows each source's state, and asks the sources to poll."""

    def action_sources(self) -> None:
        from jobtop.ui.dialogs.sources import SourcesDialog

        self.screen.app.push_screen(SourcesDialog(self.context))

    def action_refresh(self) -> None:
        is_polled = self.context.session.refresh()
        self.screen.footer.show_message(
            "Asked for a poll" if is_polled else "Nothing here is polled on request", "muted"
        )
