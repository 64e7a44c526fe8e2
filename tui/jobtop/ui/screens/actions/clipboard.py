"""Copying, through the terminal's clipboard."""

from jobtop.ui.screens.actions.base import ActionGroup
from jobtop.ui.screens.base import PaneScreen


class ClipboardActions(ActionGroup):
    """Copies from the current pane, which chooses the text."""

    def action_copy(self) -> None:
        copy_and_confirm(self.screen, self.screen.pane.text_to_copy())


def copy_and_confirm(screen: PaneScreen, text: str | None) -> None:
    """Send text to the clipboard, and show in the footer what was sent."""
    if not text:
        screen.footer.show_message("Nothing to copy", "muted")
        return
    screen.app.copy_to_clipboard(text)
    screen.footer.show_message("Sent to the terminal's clipboard: " + " ".join(text.split()))
