"""The keys that choose and zoom a pane."""

from jobtop.ui.screens.actions.base import ActionGroup
from jobtop.views.findings.view import FINDINGS


class PaneFocusActions(ActionGroup):
    """Changes the current pane. A hidden pane keeps its number, and is skipped.

    The number of the current pane goes to its next tab.
    """

    def action_pane_1(self) -> None:
        self._show_number(1)

    def action_pane_2(self) -> None:
        self._show_number(2)

    def action_pane_3(self) -> None:
        self._show_number(3)

    def action_pane_4(self) -> None:
        self._show_number(4)

    def action_next_pane(self) -> None:
        self._cycle(1)

    def action_previous_pane(self) -> None:
        self._cycle(-1)

    def action_findings(self) -> None:
        pane = self.screen.find_pane(FINDINGS)
        if pane is not None and pane.should_show:
            self.screen.show_pane(pane)
        elif pane is not None:
            self.screen.footer.show_message("".join(text for text, _ in pane.empty_message()), "muted")
        else:
            self.screen.footer.show_message("Findings are on the first screen, and on a job's", "muted")

    def action_zoom(self) -> None:
        self.screen.toggle_zoom()

    def _show_number(self, number: int) -> None:
        current = self.screen.pane
        if current.number == number:
            self.screen.show_pane(self.screen.tabs_of(current).next)
            return
        for pane in self.screen.front_panes:
            if pane.number == number and pane.should_show:
                self.screen.show_pane(pane)

    def _cycle(self, step: int) -> None:
        current = self.screen.pane
        panes = [pane for pane in self.screen.front_panes if pane.should_show or pane is current]
        self.screen.show_pane(panes[(panes.index(current) + step) % len(panes)])
