"""Tells the dashboard's user of alerts, and of the jobs that they chose: in the footer, by the bell and by a notice."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from math import inf
from typing import TYPE_CHECKING

from jobtop.text.sanitize import sanitize
from jobtop.text.units import format_time
from jobtop.ui.context import UiContext
from jobtop.ui.widgets.footer import Footer

if TYPE_CHECKING:
    from jobtop.alerts.runner import Firing
    from jobtop.config.alerts import AlertRule

_logger = logging.getLogger(__name__)


class Notifier:
    """Shows alerts and job notices. It follows the live model, whatever moment the screen shows."""

    def __init__(
        self, context: UiContext, find_footer: Callable[[], Footer | None], send_notice: Callable[[str], None]
    ) -> None:
        self._context = context
        self._find_footer = find_footer
        self._send_notice = send_notice

    async def run(self, rules: "Sequence[AlertRule]") -> None:
        """Tell until cancelled."""
        session = self._context.session
        with session.on_tick(self._notify_of_jobs):
            if rules:
                from jobtop.alerts.runner import AlertRunner

                await AlertRunner(session, rules, self._notify_of_alert, self._show_failure).run()
            await asyncio.Future()

    def _notify_of_jobs(self) -> None:
        if news := "; ".join(self._context.new_job_notices()):
            self._show(news, "bold accent")
            self._send_notice(news)

    def _notify_of_alert(self, firing: "Firing") -> None:
        others = f"and {len(firing.rows) - 1} more" if firing.rows[1:] else None
        text = f"Alert {firing.name}: " + "; ".join(filter(None, [*firing.rows[:1], others, firing.held_back_note]))
        self._show(text, "bold error")
        if firing.rows:
            self._send_notice(text)

    def _show_failure(self, message: str) -> None:
        self._show(message, "warning")

    def _show(self, message: str, role: str) -> None:
        """Show and log a message. It has its time, and stays until a key is pressed, since the user may be away."""
        _logger.info("%s", sanitize(message))
        if footer := self._find_footer():
            now = time.time()
            footer.show_message(f"{format_time(now, now)} {message}", role, for_s=inf)
