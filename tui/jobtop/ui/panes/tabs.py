"""Panes that share one place and one number on a screen."""

from typing import Any

from jobtop.ui.panes.base import Pane


class Tabs:
    """Panes of which one is shown at a time. A screen takes one of these wherever it takes a pane."""

    def __init__(self, *panes: Pane[Any]) -> None:
        self.panes = list(panes)
        """In the order of their names in the border."""
        self.shown = panes[0]
        self._is_chosen = False
        for pane in panes:
            pane.tabs = self.panes

    @property
    def next(self) -> Pane[Any]:
        """The tab after the one that is shown, or after the last, the first."""
        listed = self.shown.listed_tabs
        return listed[(listed.index(self.shown) + 1) % len(listed)]

    def choose(self, pane: Pane[Any]) -> None:
        """Show a tab because the user has gone to it."""
        self.shown, self._is_chosen = pane, True

    def open_on(self, pane: Pane[Any]) -> bool:
        """Put a tab first and show it, unless the user has chosen one. Return whether that changed anything."""
        if self._is_chosen or pane is self.shown:
            return False
        self.panes.remove(pane)
        self.panes.insert(0, pane)
        self.shown = pane
        return True
