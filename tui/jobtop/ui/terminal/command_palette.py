"""The command palette."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from textual import events
from textual.command import CommandInput, CommandPalette, Hit, Hits, Provider
from textual.errors import NoWidget
from textual.markup import escape
from textual.worker import WorkerCancelled

from jobtop.ui.terminal.screen import FullSizeScreen

MAX_SEARCH_CHARS = 100
Search = Callable[[str], Iterable[tuple[str, str, Callable[[], object]]]]
"""Returns the title, the help and the function of each command that a text finds, the best first."""


def _provider_for(search: Search) -> type[Provider]:
    class SearchProvider(Provider):
        async def search(self, query: str) -> Hits:
            # Textual sorts by score, and keeps the order of equal ones.
            for title, help_text, run in search(query):
                yield Hit(1, escape(title), run, text=title, help=escape(help_text))

        async def discover(self) -> Hits:
            async for hit in self.search(""):
                yield hit

    return SearchProvider


class CommandPaletteScreen(CommandPalette, FullSizeScreen):
    """Textual's command palette, made safe for input that comes faster than it can draw."""

    def __init__(self, search: Search) -> None:
        super().__init__([_provider_for(search)], placeholder="Search for commands: failed, free, gpu, log…")

    def on_mount(self) -> None:
        self.query_one(CommandInput).max_length = MAX_SEARCH_CHARS

    def on_click(self, event: events.Click) -> None:
        try:
            self.get_widget_at(event.screen_x, event.screen_y)
        except NoWidget:
            event.prevent_default()  # The screen has shrunk since the click, and Textual's handler would raise.

    async def wait_for_results(self) -> None:
        """Wait for the list to match the text, so that Enter runs what was asked for."""
        for worker in [worker for worker in self.workers if worker.node is self]:
            with suppress(WorkerCancelled):
                await worker.wait()

    def _action_command_list(self, action: str) -> None:
        # Paging looks up the list's lines, and until it has been drawn it has none.
        with suppress(LookupError):
            super()._action_command_list(action)
