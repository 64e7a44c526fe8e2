"""The relay's `/metrics`, in Prometheus's text format.

A scrape must stay quick on any cluster. So a view that is costly to work out is kept current in the background, from
the first scrape until scrapes stop, and `jobtop_view_age_seconds` says how old its figures are.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from http import HTTPStatus
from math import inf
from typing import Any, Self

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from websockets.asyncio.server import ServerConnection
from websockets.http11 import Response

from jobtop.alerts.burst_limit import BurstLimit
from jobtop.live.listing import LiveListing
from jobtop.query.terms import Query
from jobtop.relay import metric_families as families
from jobtop.relay.exchange_metrics import ExchangeCounters
from jobtop.session import Session
from jobtop.timing.paced_work import PacedWork
from jobtop.timing.steps import Steps
from jobtop.timing.throttle import Throttle
from jobtop.views.base.view import View
from jobtop.views.capacity.view import CAPACITY
from jobtop.views.exchanges.view import EXCHANGES
from jobtop.views.findings.view import FINDINGS
from jobtop.views.jobs import JOBS
from jobtop.views.usage.view import usage_by

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
INLINE_WORK_S = 0.015
"""The most time that a scrape spends on bringing views up to date."""
FIRST_SCRAPE_WAIT_S = 3
"""How long the first scrape waits for the views. One that is not ready by then is left out of it."""
IDLE_AFTER_S = 600
_THROTTLE = Throttle(100, longest_s=300, shortest_s=5)
"""Each view takes at most a hundredth of the time."""


class _Section:
    """The metrics that one view gives, as of its last update."""

    def __init__(
        self, name: str, live: LiveListing[Any], build: Callable[[LiveListing[Any]], Steps[list[Metric]]]
    ) -> None:
        self.name = name
        self.metrics: list[Metric] = []
        self.updated_at: float | None = None
        self.cost_s = inf
        """What the last update that had anything to do took."""
        self.is_updating = False
        self._live = live
        self._build = build
        self._work = PacedWork(_THROTTLE)

    async def update(self) -> None:
        """Bring the metrics up to date, unless that is under way."""
        if self.is_updating:
            return
        self.is_updating = True
        began, work_before_s = time.monotonic(), self._work.total_s
        try:
            if await self._work.run(self._live.update()):
                self.metrics = await self._work.run(self._build(self._live))
                self.cost_s = self._work.total_s - work_before_s
            self.updated_at = began
        finally:
            self.is_updating = False

    def confirm_if_unchanged(self) -> None:
        """Note that the metrics are still right, if nothing that they depend on has changed."""
        if not self.is_updating and self._live.listing.is_current(self._live.fleet):
            self.updated_at = time.monotonic()

    async def keep_current(self, is_wanted: Callable[[], bool]) -> None:
        """Update and rest in turn, for as long as that is wanted."""
        while is_wanted():
            await self.update()
            await self._work.rest()


class MetricsPage:
    """Answers scrapes. Its background work ends with its `with` block."""

    def __init__(self, session: Session, alert_limits: Mapping[str, BurstLimit]) -> None:
        self._session = session
        self._alert_limits = alert_limits
        self._scraped_at = -inf
        self._tasks: dict[_Section, asyncio.Task[None]] = {}
        self._registry = CollectorRegistry(auto_describe=False)
        self._registry.register(self)

        def section(name: str, view: View[Any], build: Callable[[LiveListing[Any]], Steps[list[Metric]]]) -> _Section:
            return _Section(name, LiveListing(session.fleet, view, Query()), build)

        self._sections = [
            section("jobs", families.JOB_COUNTS, families.job_metrics),
            section("usage_by_user", usage_by(JOBS.column("user")), families.user_metrics),
            section("usage_by_queue", usage_by(JOBS.column("queue")), families.queue_metrics),
            section("capacity", CAPACITY, families.capacity_metrics),
            section("exchanges", EXCHANGES, ExchangeCounters().count),
            section("findings", FINDINGS, families.finding_metrics),
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for task in self._tasks.values():
            task.cancel()

    async def respond(self, connection: ServerConnection) -> Response:
        """Return the answer to a scrape."""
        response = connection.respond(HTTPStatus.OK, await self.scrape())
        del response.headers["Content-Type"]
        response.headers["Content-Type"] = CONTENT_TYPE
        return response

    async def scrape(self) -> str:
        """Return the page."""
        was_idle = not self._is_wanted()
        self._scraped_at = time.monotonic()
        for section in self._sections:
            if section not in self._tasks or self._tasks[section].done():
                self._tasks[section] = asyncio.create_task(section.keep_current(self._is_wanted))
        if was_idle:
            await self._wait_for_sections(self._scraped_at)
        else:
            await self._update_cheap_sections()
        return generate_latest(self._registry).decode()

    def collect(self) -> Iterable[Metric]:
        """Yield every metric. The registry calls this."""
        yield from families.source_metrics(self._session.fleet)
        yield from families.node_metrics(self._session.fleet)
        for section in self._sections:
            yield from section.metrics
        yield from self._view_ages()
        yield from families.alert_metrics(self._alert_limits)

    def _is_wanted(self) -> bool:
        return time.monotonic() - self._scraped_at < IDLE_AFTER_S

    async def _wait_for_sections(self, since: float) -> None:
        while time.monotonic() - since < FIRST_SCRAPE_WAIT_S:
            if all(section.updated_at is not None and section.updated_at >= since for section in self._sections):
                return
            await asyncio.sleep(0.005)

    async def _update_cheap_sections(self) -> None:
        deadline = time.monotonic() + INLINE_WORK_S
        for section in sorted(self._sections, key=lambda section: section.cost_s):
            section.confirm_if_unchanged()
            if time.monotonic() + section.cost_s <= deadline:
                await section.update()

    def _view_ages(self) -> Iterator[Metric]:
        ages = GaugeMetricFamily(
            "jobtop_view_age_seconds", "How long ago a view's figures were worked out.", labels=["view"]
        )
        for section in self._sections:
            if section.updated_at is not None:
                ages.add_metric([section.name], round(time.monotonic() - section.updated_at, 3))
        yield ages
