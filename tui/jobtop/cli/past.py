"""The past of a command's sources: what its own history holds, or else what a relay keeps."""

from functools import cached_property
from typing import TYPE_CHECKING

import click

from jobtop.cli.output import print_message
from jobtop.errors import DamagedIndex
from jobtop.history.history import FleetHistory
from jobtop.history.timespec import TimeSpec
from jobtop.model.fleet import Fleet
from jobtop.protocol.requests import RequestError
from jobtop.session import Session
from jobtop.text.units import format_time
from jobtop.timing.steps import run_steps

if TYPE_CHECKING:
    from jobtop.loading.relay_past import RelayPasts


class PastReader:
    """Gives the history that holds a span. A relay's must be fetched while the session runs."""

    def __init__(self, session: Session, history: FleetHistory) -> None:
        self.history = history
        """The session's own, until a span has been fetched."""
        self._own = history
        self._session = session
        self._fetched_moment: float | None = None

    @cached_property
    def relays(self) -> "RelayPasts":
        """What the relays among the sources keep."""
        from jobtop.loading.relay_past import RelayPasts

        return RelayPasts(self._session)

    @property
    def start(self) -> float:
        """The earliest moment that either has."""
        return self._own.start if self.relays.start is None else min(self.relays.start, self._own.start)

    @property
    def end(self) -> float:
        """The present, or the end of the files."""
        return max(self._own.end, self.relays.end or 0)

    async def fetch_moment(self, at: TimeSpec, *, has_few_rows: bool) -> None:
        """Fetch a moment if only a relay has it. `has_few_rows` leaves out most of the exchange log."""
        from jobtop.loading.relay_past import PREVIEW_ROWS

        await self.relays.describe()
        if self.start <= (moment := at(self.start, self.end)) < self._own.start:
            await self.fetch(moment, moment, max_rows=PREVIEW_ROWS if has_few_rows else None)
            self._fetched_moment = moment

    async def fetch(self, start: float, end: float, *, job: str | None = None, max_rows: int | None = None) -> None:
        """Make `history` a span of the relays' past."""
        try:
            self.history = await self.relays.between(start, end, job=job, max_rows=max_rows)
        except RequestError as error:
            raise click.ClickException(f"cannot fetch the relay's past: {error}") from None

    def model_at(self, at: TimeSpec) -> Fleet:
        """Return the model as it was at `--at`."""
        history = self.history
        if self._fetched_moment is not None:
            return history.live
        moment = at(self.start, history.end)
        if moment < history.start:
            raise click.ClickException(f"--at is before the history starts, {self.describe_start()}")
        if moment > history.end + 1:
            print_message(f"--at is after the last event, so this is the state at {format_time(history.end)}")
        try:
            return history.live if moment >= history.end else run_steps(history.seek(moment)).fleet
        except DamagedIndex as error:
            raise click.ClickException(str(error)) from None

    def describe_start(self) -> str:
        """Say where the past starts, and what would keep more of it."""
        advice = "" if self._own.is_complete else "; a larger --history keeps more"
        return f"at {format_time(self.start)}{advice}"
