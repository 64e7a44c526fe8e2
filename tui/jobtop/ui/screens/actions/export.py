"""The key that opens the export dialog, and what it captures of the screen."""

from typing import Any

from textual.app import App

from jobtop.protocol.events import MAX_TEXT_CHARS, Recording
from jobtop.query.terms import format_term
from jobtop.ui.screens.actions.base import ActionGroup
from jobtop.ui.screens.base import PaneScreen

_BOOKMARK_FIELDS = ("source", "job")
"""A bookmark has its own fields for these. Whatever else a screen is about becomes part of its filter."""


class ExportActions(ActionGroup):
    """Offers to save the current pane, a picture of the screen, or an incident file."""

    async def action_export(self) -> None:
        from jobtop.ui.dialogs.export import ExportDialog

        await self.context.playback.wait_for_seek()
        screen = self.screen
        dialog = ExportDialog(self.context, screen.pane, _screen_as_svg(screen.app), _bookmark_of(screen))
        screen.app.push_screen(dialog, self._show_outcome)

    def _show_outcome(self, message: str | None) -> None:
        if message:
            self.screen.footer.show_message(message)


def _screen_as_svg(app: App[Any]) -> str:
    # Without the attribute, librsvg drops the spaces that a piece of text begins with.
    return app.export_screenshot(title="jobtop", simplify=True).replace("<svg ", '<svg xml:space="preserve" ', 1)


def _bookmark_of(screen: PaneScreen) -> Recording:
    """Return the event that ends an incident file, from which `startup` restores this screen."""
    terms = [term for term in screen.fixed_terms if term.field not in _BOOKMARK_FIELDS]
    terms += [term for pane in screen.front_panes for term in pane.toggled_terms]
    text = ""
    # What does not fit is left out whole, since half a term would mean something else.
    for piece in (screen.filter.text, *map(format_term, terms)):
        longer = f"{text} {piece}".strip()
        if len(longer) <= MAX_TEXT_CHARS:
            text = longer
    subject = {term.field: term.values[0] for term in screen.fixed_terms if term.field in _BOOKMARK_FIELDS}
    return Recording(
        stage="end",
        filter=text or None,
        moment=screen.context.playback.moment,
        job=subject.get("job"),
        job_source=subject.get("source"),
        view=screen.pane.view.name,
    )
