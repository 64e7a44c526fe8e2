"""`jobtop why`: prints a page about each of some jobs."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import click

from jobtop.cli.context import CommandContext
from jobtop.cli.event_loop import run_command
from jobtop.cli.help import Command
from jobtop.cli.job_choice import choose_jobs, describe_missing
from jobtop.cli.job_words import looks_like_job_ids
from jobtop.cli.options import SOURCE_NOTE, at_option, history_option, job_option, source_options
from jobtop.cli.output import print_message
from jobtop.cli.parameters import JOB_ID, option
from jobtop.cli.past import PastReader
from jobtop.cli.read_failures import read_failures
from jobtop.cli.readiness import read_until_ready
from jobtop.export.job_page import PAGE_FORMATS, JobPage, find_pages
from jobtop.history.timespec import TimeSpec
from jobtop.loading.attacher import Attacher
from jobtop.loading.loader import DEFAULT_WINDOW_S, JobLoader
from jobtop.model.fleet import Fleet
from jobtop.query.terms import Query
from jobtop.session import Session
from jobtop.sources.entry_points import find_loader
from jobtop.sources.registry import split_name
from jobtop.text.units import format_time
from jobtop.views.jobs import JOBS

_FORMAT_ALIASES = {"md": "markdown", "txt": "text"}
_EVENT_FILE_ENDINGS = (".jsonl", ".json", ".gz")


class _WhyCommand(Command):
    """Shows the jobs in its usage line. They and the sources are one argument, since any number of each may come."""

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[OPTIONS]", "[JOB]...", "[SOURCE]..."]


@click.command(cls=_WhyCommand, epilog=SOURCE_NOTE)
@option(
    "--format",
    "format_name",
    type=click.Choice([*PAGE_FORMATS, *_FORMAT_ALIASES], case_sensitive=False),
    metavar=f"[{'|'.join(PAGE_FORMATS)}]",
    default="text",
    show_default=True,
    help="Write in this format.",
)
@job_option
@at_option
@history_option
@source_options
def command(format_name: str, at: TimeSpec | None, **options: Any) -> int:
    """Explain a job, on a page that is fit to paste into a ticket.

    \b
    Examples:
      # Why does it wait, what holds it up, or what should I ask for next time?
      jobtop why 4182
      # What has failed lately, and what waits?
      jobtop why
      # Why did these tasks of an array fail? Write it for a ticket
      jobtop why 4190_7 4190_9 --format markdown
      # What is wrong with this job on Kubernetes?
      jobtop why train k8s

    JOB is the id of a job of any age, or else the name of recent ones. After the first, give any that is not a number
    with --job. The exit status is 1 if there is no such job.
    """
    context = _with_first_word_as_job(CommandContext(**options)).with_bare_job_ids()
    names, jobs_to_attach = [JOB_ID(name) for name in context.job_ids], context.jobs_to_attach
    sources = context.open_sources(reads_stdin=True, reopens_after_close=False)
    session = Session(context.build_fleet(), sources, retries_failures=False, reopens_after_close=False)
    history = context.build_history(session.fleet)
    if context.use_index(session, history) or at:
        session.add_event_listener(history.append)
    session.watch("why", names)
    loader = JobLoader(session, context.since, default_window_s=DEFAULT_WINDOW_S)
    past = PastReader(session, history)

    async def load() -> None:
        await _load_jobs(session, loader, names)
        if at:
            await past.fetch_moment(at, has_few_rows=False)

    run_command(read_until_ready(session, "processes", None, load, Attacher(session, jobs_to_attach, print_message)))

    fleet = past.model_at(at) if at and session.fleet.clusters else session.fleet
    choice = choose_jobs(fleet, names)
    # Where a job is missing, its message has these.
    failures = [] if choice.missing else list(read_failures(fleet, JOBS, Query()))
    gaps = [] if names else [f"{source}: no history: {reason}" for source, reason in loader.failures.items()]
    for line in (*failures, *(describe_missing(fleet, name, loader.failures) for name in choice.missing), *gaps):
        print_message(line)
    for note in choice.notes:
        print_message(note)
    if pages := _pages_of(fleet, choice.jobs):
        write = PAGE_FORMATS[_FORMAT_ALIASES.get(format_name, format_name)]
        sys.stdout.buffer.write("".join(write(pages)).encode(errors="replace"))
    elif not names and not failures:
        period = "in the last 24h" if context.since is None else f"since {format_time(context.since)}"
        print_message(f"{', '.join(fleet.clusters)}: no job waits, and none is known to have failed {period}")
    return 1 if choice.missing or (failures and not pages) else 0


def _with_first_word_as_job(context: CommandContext) -> CommandContext:
    """Take the first argument for a job, unless `--job` gives one or every argument is clearly a source.

    That a file exists is not enough, since a job is often named after its script or its folder.
    """

    def is_source(word: str) -> bool:
        address = split_name(word)[1]
        has_events = address.endswith(_EVENT_FILE_ENDINGS) and os.path.lexists(address)
        is_named = address in ("-", *context.config.sources)
        return has_events or is_named or find_loader(address.partition(":")[0].lower()) is not None

    words = context.sources
    if not words or (not looks_like_job_ids(words[0]) and (context.job_ids or all(map(is_source, words)))):
        return context
    return context.with_jobs(words[:1], sources=words[1:])


async def _load_jobs(session: Session, loader: JobLoader, names: Sequence[str]) -> None:
    """Load the jobs with these ids. For a job's name, or with no names, load the recent jobs and then the chosen."""
    await loader.load(with_window=False)
    clusters = session.fleet.clusters.values()
    unknown = [name for name in names if not any(cluster.jobs.ids_named(name) for cluster in clusters)]
    if names and all(map(looks_like_job_ids, unknown)):
        return
    await loader.load(error_lines="none")
    session.watch("why", [job_id for _, job_id in choose_jobs(session.fleet, names).jobs])
    await loader.load(with_window=False)


def _pages_of(fleet: Fleet, jobs: Sequence[tuple[str, str]]) -> list[JobPage]:
    """Return the pages of some jobs, given by source and id, without repeats."""
    pages = (page for source, name in jobs for page in find_pages(fleet, name) if page.entry.cluster.name == source)
    return list({(page.entry.cluster.name, page.entry.record.id): page for page in pages}.values())
