"""The keys that act on the Exchanges pane, whichever pane is current."""

from jobtop.ui.destinations import ExchangesByName, Navigate
from jobtop.ui.panes.exchanges import ExchangesTable
from jobtop.ui.screens.actions.base import ActionGroup


class ExchangeActions(ActionGroup):
    """Finds slow and failed exchanges, and groups exchanges by name."""

    def action_only_trouble(self) -> None:
        if table := self._find_table():
            self.screen.show_pane(table)
            table.toggle_only_trouble()

    def action_next_trouble(self) -> None:
        self._go_to_trouble(1, where="below", opposite_action="previous_trouble")

    def action_previous_trouble(self) -> None:
        self._go_to_trouble(-1, where="above", opposite_action="next_trouble")

    def action_by_name(self) -> None:
        if self._find_table():
            self.screen.post_message(Navigate(ExchangesByName()))

    def _find_table(self) -> ExchangesTable | None:
        """Return the screen's Exchanges pane, or say where there is one."""
        table = next((pane for pane in self.screen.panes if isinstance(pane, ExchangesTable)), None)
        if table is None:
            self.screen.footer.show_message("Exchanges are on the first screen, and on a job's", "muted")
        return table

    def _go_to_trouble(self, direction: int, *, where: str, opposite_action: str) -> None:
        table = self._find_table()
        if table is None:
            return
        self.screen.show_pane(table)
        if not table.go_to_trouble(direction):
            key = self.context.key_label(opposite_action)
            self.screen.footer.show_message(f"No slow or failed exchange {where}; {key} looks the other way", "muted")
