"""`jobtop record`."""

import asyncio
from typing import Any

import click

from jobtop.cli.listening import stream_failure
from jobtop.cli.messages import say
from jobtop.cli.options import DURATION, source_options
from jobtop.cli.recording import RecordingRequest, recording_options
from jobtop.cli.unattended import stop_on_signals
from jobtop.cli.wiring import Shared
from jobtop.recording.recorder import Recorder
from jobtop.session import Session
from jobtop.views.health import cut_recordings
from jobtop.views.text import counted


@click.command()
@recording_options("-o", "--output", is_required=True)
@click.option("--for", "for_s", type=DURATION, help="Stop after this long. [default: at Ctrl-C]")
@source_options
def command(for_s: float | None, **options: Any) -> int:
    """Save the stream, to replay with jobtop FILE.

    \b
    jobtop record slurm:all -o today.jsonl.gz --for 8h
    jobtop record ws://host:8765 -o night.jsonl.gz --max-total 1G
    """
    request, shared = RecordingRequest.take_from(options), Shared(**options)
    sources = shared.open_sources(reads_stdin=True, follows_files=True)
    session = Session(shared.fleet(), sources, reopens_after_close=False, say=say)
    session.watch("--job", shared.jobs)
    recorder = request.start(session)
    assert recorder is not None
    asyncio.run(_record(session, recorder, for_s))
    for warning in cut_recordings(session.fleet):
        say(warning)
    if recorder.failure and recorder.has_kept_data:
        raise click.ClickException(f"{recorder.failure}; what was written is kept")
    streams = session.fleet.streams
    if silent := [stream for stream in streams if not stream.accepted]:
        raise click.ClickException(f"nothing recorded of {silent[0].name}: {stream_failure(silent[0])}")
    if recorder.failure:
        raise click.ClickException(recorder.failure)
    say(f"recorded {counted(sum(stream.accepted for stream in streams), 'event')} in {recorder.files.path}")
    if deleted := recorder.files.deleted_parts:
        say(f"deleted the oldest {counted(deleted, 'part')} to keep to --max-total")
    return 0


async def _record(session: Session, recorder: Recorder, for_s: float | None) -> None:
    def is_over() -> bool:
        return recorder.failure is not None or all(feed.stream.has_ended for feed in session.feeds)

    async def finish() -> None:
        # Once every source has ended, a slow disk or pipe may take as long as it needs.
        if await session.until(is_over, for_s):
            await recorder.wait_for_disk(backlog_batches=0)

    waiter = asyncio.create_task(finish())
    stop_on_signals(waiter)
    async with recorder.running(), session.running():
        await asyncio.wait([waiter])
