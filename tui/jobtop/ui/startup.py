"""Where the dashboard opens: at `--at`, or where an incident file was saved from."""

from functools import partial

from textual.events import Callback

from jobtop.history.timespec import TimeSpec
from jobtop.protocol.events import Recording
from jobtop.query.terms import Query, QueryError, exactly, format_term
from jobtop.text.units import format_time
from jobtop.ui.screens.monitor import MonitorScreen
from jobtop.ui.terminal.input_queue import InputQueue
from jobtop.views.health import cut_recording_warnings
from jobtop.views.vocabulary import parse_query


async def go_to_start_position(screen: MonitorScreen, at: TimeSpec | None, keys: InputQueue) -> None:
    """Wait for the files to be read, and go there unless the user has gone elsewhere meanwhile."""
    context = screen.context
    session, travel, history = context.session, context.playback, context.playback.history
    files = [feed.stream for feed in session.readers if not feed.source.is_live]
    await session.until(lambda: session.has_result_from_all() and all(file.has_ended for file in files), None)
    for warning in cut_recording_warnings(context.live_fleet):
        screen.footer.show_message(warning, "warning")
    ends = (cluster.recording for cluster in context.live_fleet.clusters.values() if cluster.recording)
    bookmark = next(ends, None)
    moment = at(history.start, history.end) if at else bookmark.moment if bookmark else None
    if moment is not None and travel.moment is None and not travel.go_to(moment):
        screen.say_history_starts()
    elif at and moment is not None and moment > history.end + 1:
        screen.footer.show_message(f"--at is after the last event, at {format_time(history.end)}", "warning")
    await travel.wait_for_seek()
    if bookmark is not None:
        keys.put(Callback(partial(_restore_bookmark, screen, bookmark)))


async def _restore_bookmark(screen: MonitorScreen, bookmark: Recording) -> None:
    """Show the job, filter and pane that an incident file was saved from."""
    context = screen.context
    if not screen.is_active or screen.filter.text or screen.is_filter_bar_open:
        return
    if bookmark.job and bookmark.job_source in context.fleet.clusters:
        from jobtop.ui.screens.job import JobScreen

        app, screen = screen.app, JobScreen(context, bookmark.job_source, bookmark.job)
        await app.push_screen(screen)
    try:
        query = parse_query(bookmark.filter or "")
    except QueryError as error:
        query = Query()
        screen.footer.show_message(f"The file's filter is left out: {error}", "warning")
    if bookmark.job_source and not bookmark.job and len(context.fleet.clusters) > 1:
        source = exactly("source", bookmark.job_source)
        query = Query((*query.terms, source), f"{query.text} {format_term(source)}".strip())
    screen.set_filter(query)
    screen.show_pane(next((pane for pane in screen.panes if pane.view.name == bookmark.view), screen.pane))
