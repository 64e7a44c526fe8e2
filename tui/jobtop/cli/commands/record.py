"""`jobtop record`: writes the sources' events to a file, with no screen."""

import asyncio
from typing import Any

import click

from jobtop.cli.context import CommandContext
from jobtop.cli.help import Command
from jobtop.cli.options import SOURCE_NOTE, TIME, for_option, job_option, source_options
from jobtop.cli.output import print_message
from jobtop.cli.parameters import option
from jobtop.cli.read_failures import stream_failure
from jobtop.cli.readiness import has_ended
from jobtop.cli.recording import RecordingOptions, recording_options
from jobtop.cli.signals import stop_on_signals
from jobtop.history.timespec import TimeSpec
from jobtop.loading.attacher import Attacher
from jobtop.loading.loader import JobLoader
from jobtop.recording.recorder import Recorder
from jobtop.session import Session
from jobtop.text.plurals import pluralize
from jobtop.views.health import cut_recording_warnings


@click.command(cls=Command, epilog=SOURCE_NOTE)
@recording_options("-o", "--output", is_required=True)
@for_option("until Ctrl-C")
@option(
    "--from",
    "start",
    type=TIME,
    help="Cut an incident out of a recording or a relay's past, from this time, such as 14:05 or -10m.",
)
@option("--to", "end", type=TIME, default_text="the end", help="End the incident at this time.")
@option("--only-job", metavar="ID", help="Leave every other job out of the incident.")
@job_option
@source_options
def command(
    for_s: float | None, start: TimeSpec | None, end: TimeSpec | None, only_job: str | None, **options: Any
) -> int:
    """Save the events, to replay with jobtop FILE; or cut an incident out of them.

    \b
    Examples:
      # Keep a working day, to look at later
      jobtop record slurm:all -o today.jsonl.gz --for 8h
      # Record until stopped, and keep only the last gigabyte
      jobtop record ws://host:8765 -o night.jsonl.gz --max-total 1G
      # Cut out twenty minutes, to hand over
      jobtop record night.*jsonl.gz --from 03:10 --to 03:30 -o incident.jsonl.gz
      # Cut one job out of a relay's last two hours
      jobtop record ws://host:8765 --from -2h --only-job 4182 -o 4182.jsonl.gz
    """
    recording = RecordingOptions.pop_from(options)
    context = CommandContext(**options)
    if start or end or only_job is not None:
        from jobtop.cli.incident import cut_incident

        if for_s is not None or recording.part_bytes or recording.total_bytes or context.attaches:
            raise click.UsageError(
                "--from, --to and --only-job cannot be used with --for, --rotate, --max-total or --attach"
            )
        return cut_incident(context, recording, start, end, only_job)
    sources = context.open_sources(reads_stdin=True, follows_files=True, reopens_after_close=False)
    session = Session(context.build_fleet(), sources, reopens_after_close=False, log=print_message)
    session.watch("--job", context.job_ids)
    attacher = Attacher(session, context.jobs_to_attach, print_message)
    recorder = recording.create_recorder(session)
    assert recorder is not None
    if context.since is not None:
        print_message(
            "recording from now; --since only adds finished jobs. To save a relay's or a recording's past, use --from"
        )
    asyncio.run(_record(session, recorder, JobLoader(session, context.since), attacher, for_s))
    for warning in cut_recording_warnings(session.fleet):
        print_message(warning)
    if recorder.failure and recorder.has_kept_data:
        raise click.ClickException(f"{recorder.failure}; what was written is kept")
    streams = session.fleet.streams
    if silent := [stream for stream in streams if not stream.accepted]:
        raise click.ClickException(f"nothing recorded of {silent[0].name}: {stream_failure(silent[0])}")
    if recorder.failure:
        raise click.ClickException(recorder.failure)
    print_message(f"recorded {pluralize(sum(stream.accepted for stream in streams), 'event')} in {recorder.files.path}")
    if deleted := recorder.files.deleted_parts:
        print_message(f"deleted the oldest {pluralize(deleted, 'part')} to keep to --max-total")
    return 0


async def _record(
    session: Session, recorder: Recorder, loader: JobLoader, attacher: Attacher, for_s: float | None
) -> None:
    """Record until the sources end, the time is up, writing fails or a signal comes."""

    def is_over() -> bool:
        return recorder.failure is not None or has_ended(session)

    async def finish() -> None:
        # Once every source has ended, a slow disk or pipe may take as long as it needs.
        if await session.until(is_over, for_s):
            await recorder.wait_for_disk(backlog_batches=0)

    waiter = asyncio.create_task(finish())
    stop_on_signals(waiter)
    async with recorder.running(), session.running(), loader.running(), attacher.running():
        await asyncio.wait([waiter])
    if not waiter.cancelled():
        indexing = asyncio.create_task(recorder.finish_index())
        stop_on_signals(indexing)
        await asyncio.wait([indexing])
