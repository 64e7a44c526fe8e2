"""`jobtop wait --job`: waits for jobs to end."""

import time

import click

from jobtop.cli.context import CommandContext
from jobtop.cli.job_choice import advice_for_name, describe_missing
from jobtop.cli.live_session import WAIT_THROTTLE, open_live_session
from jobtop.cli.output import print_message
from jobtop.cli.read_failures import LONGER_ADVICE, UnreadSources, read_failures
from jobtop.cli.readiness import has_ended, has_first_state
from jobtop.cli.wait_status import CANNOT_KNOW, JOB_FAILED, TIMED_OUT
from jobtop.live.freshness import Freshness
from jobtop.live.outcomes import Outcome, OutcomeFinder
from jobtop.loading.loader import JobLoader
from jobtop.protocol.events import MAX_ID_CHARS
from jobtop.query.terms import Query
from jobtop.text.sanitize import sanitize
from jobtop.timing.paced_work import PacedWork
from jobtop.timing.steps import Steps, run_steps
from jobtop.views.jobs import JOBS

OUTCOME_WAIT_S = 10
"""For how long a job may be missing, or have ended with no known outcome."""


class JobWaiter:
    """Waits until every job that `--job` names has ended, and prints a line as each one does."""

    def __init__(self, context: CommandContext) -> None:
        names = list(dict.fromkeys(name.strip() for name in context.job_ids))
        if not names:
            raise click.UsageError("say what to wait for: a job's id, or --view VIEW with a --filter")
        if not all(0 < len(name) <= MAX_ID_CHARS for name in names):
            raise click.UsageError(f"--job must be an id of 1 to {MAX_ID_CHARS} characters")
        self.session = open_live_session(context)
        self.session.watch("--job", names)
        self._loader = JobLoader(self.session, since=None)
        self._unread = UnreadSources(self.session.fleet, Query(), "jobs")
        self._freshness = Freshness(["jobs"])
        self._awaited = {OutcomeFinder(name): Outcome("missing", "is not known") for name in names}
        self._unknown_since: dict[OutcomeFinder, float] = {}
        self._ended: list[Outcome] = []

    async def wait(self) -> int:
        """Return the exit status."""
        session, work = self.session, PacedWork(WAIT_THROTTLE)
        await session.until(lambda: has_first_state(session, "jobs", waits_for_others=False), None)
        # The controller may have forgotten the job, or some tasks of its array.
        await self._loader.load(with_window=False, error_lines="none")
        async with self._loader.running():
            while True:
                await work.run(self._check())
                if not self._awaited or has_ended(session) or self._unread.is_given_up():
                    break
                await work.rest()
        run_steps(self._check())
        return self._status() if not self._awaited else self._report_awaited(CANNOT_KNOW)

    def status_at_timeout(self) -> int:
        """Say what is still awaited, and return the exit status."""
        run_steps(self._check())
        if not self._awaited:
            return self._status()
        cannot_know = self._unread.failures or any(self._is_known_missing(each) for each in self._awaited.values())
        print_message("timed out")
        return self._report_awaited(CANNOT_KNOW if cannot_know else TIMED_OUT)

    def _check(self) -> Steps[None]:
        """Look at each awaited job, and take note of those that have ended."""
        clusters = self.session.fleet.clusters.values()
        stale = [cluster for cluster in clusters if not self._freshness.is_fresh(cluster)]
        for finder in list(self._awaited):
            outcome = finder.outcome_in(clusters)
            is_fresh = not any(finder.has_seen(cluster) for cluster in stale)
            self._awaited[finder] = outcome
            if is_fresh and self._is_final(finder, outcome, is_all_fresh=not stale):
                self._end(finder, outcome)
                if outcome.kind == "missing":
                    return
            elif not is_fresh:
                self._unknown_since.pop(finder, None)
        yield

    def _is_final(self, finder: OutcomeFinder, outcome: Outcome, *, is_all_fresh: bool) -> bool:
        """Return whether an outcome stands. A source is given time to list a new job, or to learn how one ended."""
        if outcome.kind != "unknown" and not (is_all_fresh and self._is_known_missing(outcome)):
            self._unknown_since.pop(finder, None)
            return outcome.kind in ("completed", "unsuccessful")
        clusters = self.session.fleet.clusters.values()
        has_looked = outcome.kind == "missing" and all(cluster.loaded_at for cluster in clusters)
        unknown_s = time.monotonic() - self._unknown_since.setdefault(finder, time.monotonic())
        return (has_looked and not self._loader.failures) or unknown_s >= OUTCOME_WAIT_S or has_ended(self.session)

    def _is_known_missing(self, outcome: Outcome) -> bool:
        """Return whether a job is missing from sources that list all of theirs. Any other may yet report it."""
        clusters = self.session.fleet.clusters.values()
        return outcome.kind == "missing" and bool(clusters) and all("jobs" in each.synced for each in clusters)

    def _end(self, finder: OutcomeFinder, outcome: Outcome) -> None:
        del self._awaited[finder]
        self._ended.append(outcome)
        if outcome.kind == "missing":
            print_message(describe_missing(self.session.fleet, finder.name, self._loader.failures))
            # A mistake in one id is better known now than when the other jobs have ended.
            self._awaited.clear()
        else:
            click.echo(sanitize(f"{finder.name} {outcome.text}"))

    def _report_awaited(self, status: int) -> int:
        for failure in self._unread.failures or read_failures(self.session.fleet, JOBS, Query()):
            print_message(failure.removesuffix(LONGER_ADVICE))
        for finder, outcome in self._awaited.items():
            ended = ", and no more will come from its source" if has_ended(self.session) else ""
            advice = advice_for_name(self.session.fleet, finder.name) if outcome.kind == "missing" else ""
            print_message(f"job {finder.name} {outcome.text}{ended}{advice}")
        return JOB_FAILED if status == CANNOT_KNOW and self._status() == JOB_FAILED else status

    def _status(self) -> int:
        kinds = {outcome.kind for outcome in self._ended}
        if "unsuccessful" in kinds and "missing" not in kinds:
            return JOB_FAILED
        return 0 if kinds == {"completed"} else CANNOT_KNOW
