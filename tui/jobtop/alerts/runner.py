"""Checks the config's alerts for as long as a session runs."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple

from jobtop.alerts.burst_limit import BurstLimit
from jobtop.alerts.command import run_alert_command
from jobtop.alerts.tracker import AlertTracker
from jobtop.config.alerts import AlertRule
from jobtop.export.table import exported_columns
from jobtop.export.text_formats import row_values, safe_json
from jobtop.live.listing import LiveListing
from jobtop.session import Session
from jobtop.text.plurals import pluralize
from jobtop.text.sanitize import sanitize
from jobtop.timing.background import in_background
from jobtop.timing.paced_work import PacedWork
from jobtop.timing.throttle import Throttle
from jobtop.views.base.columns import FLAG, TIME, Column
from jobtop.views.base.filters import missing_since

CHECK_INTERVAL_S = 0.5
REST_PER_WORK = 25
"""The rest for each second of checking. All alerts together thus take at most a 25th of the time."""
_LONGEST_REST_S = 600


class Firing(NamedTuple):
    """What one check of an alert found."""

    name: str
    rows: Sequence[str]
    """A few words on each row for which it fired. They are safe for a terminal."""
    held_back: int

    @property
    def held_back_note(self) -> str | None:
        """The count of the rows that were held back, if there were any."""
        return f"{pluralize(self.held_back, 'more row')} held back" if self.held_back else None


class AlertRunner:
    """Checks each rule against the live model, reports what fires, and runs the commands."""

    def __init__(
        self,
        session: Session,
        rules: Sequence[AlertRule],
        on_firing: Callable[[Firing], None],
        on_failure: Callable[[str], None],
    ) -> None:
        self.limits = {rule.name: BurstLimit() for rule in rules}
        """Each rule's limit, which has its counts, by the rule's name."""
        self._session = session
        self._rules = rules
        self._on_firing = on_firing
        self._on_failure = on_failure

    async def run(self) -> None:
        """Check until cancelled, which also kills the commands that are still running."""
        self._session.watch(self, [name for rule in self._rules for name in rule.query.job_ids])
        async with asyncio.TaskGroup() as tasks:
            for rule in self._rules:
                tasks.create_task(self._follow_or_report(rule, tasks))

    def running(self) -> AbstractAsyncContextManager[None]:
        """Run for the length of a `with` block."""
        return in_background(self.run())

    async def _follow_or_report(self, rule: AlertRule, tasks: asyncio.TaskGroup) -> None:
        """Follow a rule, so that a fault in it ends neither the other rules nor the program."""
        try:
            await self._follow(rule, tasks)
        except Exception as error:
            logging.getLogger(__name__).exception("a fault in an alert")
            self._on_failure(f"alert {rule.name}: stopped by a fault ({type(error).__name__}); --log-file has the rest")

    async def _follow(self, rule: AlertRule, tasks: asyncio.TaskGroup) -> None:
        if problem := missing_since(rule.view, self._session.fleet, rule.query):
            self._on_failure(sanitize(f"alert {rule.name}: will never fire: {problem}"))
            return
        tracker = AlertTracker(LiveListing(self._session.fleet, rule.view, rule.query), rule.for_s)
        limit = self.limits[rule.name]
        rest_per_work = REST_PER_WORK * len(self._rules)
        work = PacedWork(Throttle(rest_per_work, longest_s=_LONGEST_REST_S, shortest_s=CHECK_INTERVAL_S))
        while True:
            # A program that has just been resumed must first learn that its data is old.
            self._session.now()
            due = await work.run(tracker.check(time.monotonic()))
            rows = due[: limit.admit(len(due), time.monotonic())]
            held_back = limit.pop_held_back(time.monotonic(), is_firing=bool(rows))
            if rows or held_back:
                self._on_firing(Firing(rule.name, [self._describe(rule, row) for row in rows], held_back))
            if rule.command:
                for row in rows:
                    line = _input_line(rule, row, held_back if row is rows[-1] else 0)
                    tasks.create_task(self._run_command(rule, line))
            await work.rest()

    async def _run_command(self, rule: AlertRule, line: str) -> None:
        if failure := await run_alert_command(rule, line):
            self._on_failure(f"alert {rule.name}: {failure}")

    def _describe(self, rule: AlertRule, row: Any) -> str:
        """Return a row's main columns, and those that the filter tests. Figures mean nothing without their headings."""
        view, source_count = rule.view, len(self._session.fleet.clusters)
        tested = [view.column_for(term.field) for term in rule.query.terms if term.field]
        columns = [column for column in view.columns if column in tested or _is_main(column, source_count)]
        texts = [
            f"{column.title.lower()} {text}"
            if not column.unit.is_text and column.title.lower() != text.lower()
            else text
            for column in columns
            if column.value(row) is not None and (text := column.text(row))
        ]
        return ", ".join(dict.fromkeys(texts)) or f"a row of {view.name}"


def _is_main(column: Column[Any], source_count: int) -> bool:
    if column.id == "source":
        return source_count > 1
    is_worth_printing = column.unit is not TIME and (column.unit is not FLAG or column.describe is not None)
    return is_worth_printing and (column.priority == 1 or column.is_reason)


def _input_line(rule: AlertRule, row: Any, held_back: int) -> str:
    values = row_values(exported_columns(rule.view), row)
    return safe_json({"alert": rule.name, "row": values} | ({"held_back": held_back} if held_back else {}))
