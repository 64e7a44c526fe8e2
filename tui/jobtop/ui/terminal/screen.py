"""The base of every screen, which keeps it as large as the terminal."""

from typing import Any

from textual.geometry import Size
from textual.screen import Screen


class FullSizeScreen(Screen[Any]):
    """A screen that is laid out for the terminal's present size, whatever size a resize event gives.

    After a layout, a Textual screen posts itself a resize event. That can replace a newer one from the terminal in its
    queue, and would leave it at the old size for good.
    """

    async def wait_for_results(self) -> None:
        """Wait for the background work that the last input started. Most screens start none."""

    def _screen_resized(self, size: Size) -> None:
        super()._screen_resized(self.app.size)
