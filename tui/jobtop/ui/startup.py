"""What the app does once its sources have answered: it applies the options, and an incident file's bookmark."""

from functools import partial

from textual.events import Callback

from jobtop.history.timespec import TimeSpec
from jobtop.loading.loader import JobLoader
from jobtop.model.fleet import Fleet
from jobtop.protocol.events import Recording
from jobtop.query.terms import Query, QueryError, exactly, format_term
from jobtop.text.units import format_time
from jobtop.ui.screens.actions.time_travel import warn_of_history_start
from jobtop.ui.screens.monitor import MonitorScreen
from jobtop.ui.terminal.input_queue import InputQueue
from jobtop.views.health import cut_recording_warnings
from jobtop.views.usage.view import USAGE
from jobtop.views.vocabulary import parse_query


async def go_to_start_position(screen: MonitorScreen, at: TimeSpec | None, input_queue: InputQueue) -> None:
    """Once the files are read, go to `at` or to an incident's bookmark, unless the user has moved meanwhile."""
    context = screen.context
    session, playback, history = context.session, context.playback, context.playback.history
    files = [reader.stream for reader in session.readers if not reader.source.is_live]
    await session.until(lambda: session.has_result_from_all() and all(file.has_ended for file in files), None)
    for warning in cut_recording_warnings(context.live_fleet):
        screen.footer.show_message(warning, "warning")
    ends = (cluster.recording for cluster in context.live_fleet.clusters.values() if cluster.recording)
    bookmark = next(ends, None)
    saved_moment = bookmark.moment if bookmark else None
    if at:
        await context.relay_pasts.describe()
    moment = at(playback.start, history.end) if at else saved_moment
    if moment is not None and playback.moment is None and not playback.go_to(moment):
        warn_of_history_start(screen)
    elif at and moment is not None and moment > history.end + 1:
        screen.footer.show_message(f"--at is after the last event, at {format_time(history.end)}", "warning")
    await playback.wait_for_seek()
    if bookmark is not None:
        input_queue.put(Callback(partial(_restore_bookmark, screen, bookmark)))


async def follow_relay_pasts(screen: MonitorScreen) -> None:
    """Once a source turns out to be a relay, let the playback reach into its past."""
    context = screen.context
    if not context.playback.history.is_replay:
        clusters = context.live_fleet.clusters
        await context.session.until(lambda: any(each.first_relays for each in clusters.values()), None)
        await context.relay_pasts.run(partial(setattr, context.playback, "earlier"))


async def warn_of_missing_history(screen: MonitorScreen, loader: JobLoader) -> None:
    """Say so if `--since` means nothing to a source."""
    session = screen.context.session
    await session.until(session.has_result_from_all, None)
    for note in loader.without_history():
        screen.footer.show_message(note, "warning")


async def reparse_filter(screen: MonitorScreen) -> None:
    """Parse `--filter` again once the sources have given the words that it uses. Until then, say what is unknown."""
    session, early = screen.context.session, screen.filter

    def problem() -> QueryError | None:
        try:
            parse_query(early.text, session.fleet)
        except QueryError as error:
            return error
        return None

    await session.until(session.has_result_from_all, None)
    if (error := problem()) and screen.filter is early:
        screen.footer.show_message(f"--filter leaves out {error}", "error")
        await session.until(lambda: screen.filter is not early or problem() is None, None)
    if screen.filter is early and (query := parse_query(early.text, session.fleet)) != early:
        screen.set_filter(query)


async def apply_grouping(screen: MonitorScreen, name: str) -> None:
    """Open the Usage tab, grouped by `--by`, once the sources have given the word that it may be."""
    from jobtop.views.variants import job_column

    context = screen.context

    def problem() -> ValueError | None:
        try:
            context.usage_by = job_column(name, context.live_fleet)
        except ValueError as error:
            return error
        return None

    if pane := screen.find_pane(USAGE):
        screen.show_pane(pane)
    if problem():
        await context.session.until(context.session.has_result_from_all, None)
    if error := problem():
        screen.footer.show_message(f"--by is left out: {error}", "error")
        await context.session.until(lambda: context.usage_by is not None or problem() is None, None, is_urgent=False)
    screen.update_from_model()


async def open_attached_job(screen: MonitorScreen, name: str, input_queue: InputQueue) -> None:
    """Open the screen of the one job that `--attach` is for, once it is known, unless the user has moved meanwhile."""
    context = screen.context

    def matches() -> list[tuple[str, str]]:
        clusters = [cluster for cluster in context.live_fleet.clusters.values() if cluster.can_attach]
        ids = ((cluster, cluster.jobs.resolve_alias(name)) for cluster in clusters)
        return [(cluster.name, job_id) for cluster, job_id in ids if job_id in cluster.jobs.by_id]

    async def open_job() -> None:
        from jobtop.ui.screens.job import JobScreen

        has_moved = not screen.is_active or screen.filtering.is_bar_open or context.playback.moment is not None
        if len(found := matches()) == 1 and not has_moved:
            job_screen = JobScreen(context, *found[0])
            job_screen.footer.adopt_message(screen.footer)
            await screen.app.push_screen(job_screen)

    await context.session.until(lambda: bool(matches()), None)
    input_queue.put(Callback(open_job))


async def _restore_bookmark(screen: MonitorScreen, bookmark: Recording) -> None:
    """Show the job, filter and view that an incident file was saved from."""
    # Imported late, to keep them off the start-up path.
    from jobtop.ui.screens.job import JobScreen
    from jobtop.ui.screens.view import ViewScreen
    from jobtop.views.catalog import VIEWS

    app, context = screen.app, screen.context
    if not screen.is_active or screen.filter.text or screen.filtering.is_bar_open:
        return
    if bookmark.job and bookmark.job_source in context.fleet.clusters:
        screen = JobScreen(context, bookmark.job_source, bookmark.job)
        await app.push_screen(screen)
    query, warning = _saved_filter(bookmark, context.fleet)
    screen.set_filter(query)
    # A file from a later release may name a view that this one lacks.
    if view := VIEWS.get(bookmark.view or ""):
        # A pane without a number shows only the first rows of its view.
        if (pane := screen.find_pane(view)) and pane.number:
            screen.show_pane(pane)
        else:
            breadcrumb = f"{view.name} of {screen.breadcrumb}" if screen.breadcrumb else view.name
            screen = ViewScreen(context, view, query, fixed_terms=screen.fixed_terms, breadcrumb=breadcrumb)
            await app.push_screen(screen)
    if warning:
        screen.footer.show_message(warning, "warning")


def _saved_filter(bookmark: Recording, fleet: Fleet) -> tuple[Query, str | None]:
    """Return a bookmark's filter, and a warning if its text had to be left out."""
    try:
        query, warning = parse_query(bookmark.filter or "", fleet), None
    except QueryError as error:
        query, warning = Query(), f"The file's filter is left out: {error}"
    if bookmark.job_source and not bookmark.job and len(fleet.clusters) > 1:
        source = exactly("source", bookmark.job_source)
        query = Query((*query.terms, source), f"{query.text} {format_term(source)}".strip())
    return query, warning
