"""Goes to a moment of the past, or to the first one that shows a change."""

from jobtop.history.seek import clock_skews
from jobtop.model.changes import FailureCount, first_time_of
from jobtop.model.clock import TOLERANCE_S
from jobtop.model.cluster import Cluster
from jobtop.protocol.events import Change
from jobtop.ui.destinations import PastMoment
from jobtop.ui.screens.actions.time_travel import warn_of_history_start
from jobtop.ui.screens.base import PaneScreen

_LAGS_S = (0, 5, 15, 30, 60, 120, 300, 900)
"""How long after a change to look for it, in turn. It has the source's own time, and was seen only at the next poll."""


def go_to_past_moment(screen: PaneScreen, destination: PastMoment) -> None:
    """Start a seek. If the history does not reach that far back, go to its start and say so."""
    context = screen.context
    moment = destination.time - clock_skews(context.live_fleet).get(destination.source or "", 0)
    is_reached = context.playback.go_to(moment)
    if not is_reached:
        warn_of_history_start(screen)
    if not context.playback.is_seeking:
        screen.update_from_model()
    elif is_reached and destination.change is not None:
        screen.run_worker(_go_on_until_seen(screen, destination, moment), group="past moment", exclusive=True)


async def _go_on_until_seen(screen: PaneScreen, destination: PastMoment, moment: float) -> None:
    """Step forward until the screen has the change, unless the user goes elsewhere. If it never has, come back."""
    playback = screen.context.playback
    for lag_s, next_lag_s in zip(_LAGS_S, (*_LAGS_S[1:], 0), strict=True):
        await playback.wait_for_seek()
        if playback.moment != moment + lag_s or playback.is_seeking:
            return
        cluster = playback.fleet.clusters.get(destination.source or "")
        if cluster and destination.change and _has_seen(cluster, destination.change):
            return
        playback.go_to(moment + next_lag_s)
        if not playback.is_seeking:
            screen.update_from_model()


def _has_seen(cluster: Cluster, change: Change | FailureCount) -> bool:
    log = cluster.changes
    if isinstance(change, FailureCount):
        counts = (each for each in log.failures_by_minute() if each.time == change.time)
        return any(each.nodes >= change.nodes and each.jobs >= change.jobs for each in counts)
    return any(
        each.id == change.id
        and (each.kind, each.job, each.new_state) == (change.kind, change.job, change.new_state)
        and abs(first_time_of(each) - first_time_of(change)) <= TOLERANCE_S
        for each in reversed(log.ordinary + log.notable)
    )
