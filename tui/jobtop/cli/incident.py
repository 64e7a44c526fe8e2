"""`jobtop record --from --to`: cuts an incident file out of a recording, or out of a relay's past."""

from contextlib import closing

import click

from jobtop.cli.context import CommandContext
from jobtop.cli.event_loop import run_command
from jobtop.cli.output import print_message
from jobtop.cli.past import PastReader
from jobtop.cli.read_failures import stream_failure
from jobtop.cli.readiness import has_first_state
from jobtop.cli.recording import RecordingOptions
from jobtop.history.timespec import TimeSpec
from jobtop.recording.incident import encode_incident
from jobtop.recording.one_job import NoSuchJob
from jobtop.session import Session
from jobtop.text.units import format_time
from jobtop.views.health import cut_recording_warnings

_NO_PAST = "it keeps no past; --from, --to and --only-job need a recording, or a relay of this release or a later one"


def cut_incident(
    context: CommandContext, recording: RecordingOptions, start: TimeSpec | None, end: TimeSpec | None, job: str | None
) -> int:
    """Write the file, and return the exit status."""
    sources = context.open_sources(reads_stdin=True, reopens_after_close=False)
    session = Session(context.build_fleet(), sources, retries_failures=False, reopens_after_close=False)
    files = recording.open_files(session)
    path = files.path
    try:
        with closing(files):
            history = context.build_history(session.fleet)
            session.add_event_listener(history.append)
            context.use_index(session, history)
            past = PastReader(session, history)
            span = run_command(_read(session, past, start, end, job))
            for warning in cut_recording_warnings(session.fleet):
                print_message(warning)
            for lines in encode_incident(past.history, *span, job=job):
                files.write(lines)
    except NoSuchJob as error:
        raise click.ClickException(str(error)) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise click.ClickException(f"cannot write {path}: {error.strerror or error}") from None
    print_message(
        f"saved {f'job {job} from ' if job else ''}{format_time(span[0])} to {format_time(span[1])} in {path}"
    )
    return 0


async def _read(
    session: Session, past: PastReader, start: TimeSpec | None, end: TimeSpec | None, job: str | None
) -> tuple[float, float]:
    """Read the files or fetch from the relays, and return the span to cut."""
    streams = session.fleet.streams
    async with session.running():
        await session.until(lambda: has_first_state(session, None) or _are_all_relays(session), None)
        await past.relays.describe()
        for stream in streams:
            if failure := stream_failure(stream):
                raise click.ClickException(f"{stream.name}: {failure}")
            if stream.is_live and not past.relays.has_past(stream):
                raise click.ClickException(f"{stream.name}: {_NO_PAST}")
        if len({stream.is_live for stream in streams}) > 1:
            raise click.UsageError("cut from files or from relays, not from both at once")
        span = _span(past, start, end)
        if streams[0].is_live:
            await past.fetch(*span, job=job)
    return span


def _are_all_relays(session: Session) -> bool:
    """Whether every source has shown itself to be a relay, whose present state there is no need to wait for."""
    return all(
        stream.is_live and any(cluster.first_relays for cluster in stream.clusters.values())
        for stream in session.fleet.streams
    )


def _span(past: PastReader, start_spec: TimeSpec | None, end_spec: TimeSpec | None) -> tuple[float, float]:
    """Return the times that were asked for, as far as the past has them."""
    first, last = past.start, past.end
    start, end = start_spec(first, last) if start_spec else first, end_spec(first, last) if end_spec else last
    if end < first:
        raise click.ClickException(f"--to is before the history starts, {past.describe_start()}")
    if start > last:
        raise click.ClickException(f"--from is after the last event, at {format_time(last)}")
    if end < start:
        raise click.UsageError(f"--to, {format_time(end)}, is before --from, {format_time(start)}")
    if start < first - 1 or not (start_spec or past.history.is_complete):
        print_message(f"the history starts only {past.describe_start()}")
    return max(start, first), min(end, last)
