"""`jobtop why`: prints one page about a job."""

import asyncio
import sys
from typing import Any

import click

from jobtop.cli.context import CommandContext
from jobtop.cli.help import Command
from jobtop.cli.options import SOURCE_NOTE, source_options
from jobtop.cli.output import print_message
from jobtop.cli.parameters import JOB_ID, option
from jobtop.cli.read_failures import read_failures
from jobtop.cli.readiness import read_until_ready
from jobtop.export.job_page import PAGE_FORMATS, find_pages
from jobtop.loading.attacher import Attacher
from jobtop.loading.loader import JobLoader
from jobtop.query.terms import Query
from jobtop.session import Session
from jobtop.views.jobs import JOBS

_FORMAT_ALIASES = {"md": "markdown", "txt": "text"}


@click.command(cls=Command, epilog=SOURCE_NOTE)
@click.argument("job", type=JOB_ID)
@option(
    "--format",
    "format_name",
    type=click.Choice([*PAGE_FORMATS, *_FORMAT_ALIASES], case_sensitive=False),
    metavar=f"[{'|'.join(PAGE_FORMATS)}]",
    default="text",
    show_default=True,
    help="Write in this format.",
)
@source_options
def command(job: str, format_name: str, **options: Any) -> int:
    """Explain one job, on a page that is fit to paste into a ticket.

    \b
    Examples:
      # Why does it wait, what holds it up, or what should I ask for next time?
      jobtop why 4182
      # Why did this task of an array fail? Write it for a ticket
      jobtop why 4190_7 --format markdown
      # What is wrong with this job on Kubernetes?
      jobtop why train k8s

    JOB is the id of a job of any age. The exit status is 1 if there is no such job.
    """
    context = CommandContext(**options)
    sources = context.open_sources(reads_stdin=True, reopens_after_close=False)
    session = Session(context.build_fleet(), sources, retries_failures=False, reopens_after_close=False)
    history = context.build_history(session.fleet)
    if context.use_index(session, history):
        session.add_event_listener(history.append)
    session.watch("why", [job])
    loader = JobLoader(session, since=None)
    attacher = Attacher(session, [job] if context.attaches else [], print_message)
    asyncio.run(read_until_ready(session, "processes", None, lambda: loader.load(with_window=False), attacher))

    fleet = session.fleet
    failures = list(read_failures(fleet, JOBS, Query()))
    pages = find_pages(fleet, job)
    if not pages:
        gaps = [f"{cluster.name}: {note}" for cluster in fleet.clusters.values() if (note := cluster.notes.get("jobs"))]
        gaps += [f"{source}: {why}" for source, why in loader.failures.items() if not any(why in gap for gap in gaps)]
        searched = ", ".join(fleet.clusters) or "any source"
        raise click.ClickException("; ".join([f"no job {job} is known to {searched}", *failures, *gaps]))
    for failure in failures:
        print_message(failure)
    write = PAGE_FORMATS[_FORMAT_ALIASES.get(format_name, format_name)]
    sys.stdout.buffer.write("".join(write(pages)).encode(errors="replace"))
    return 0
