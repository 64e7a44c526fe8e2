"""The state that every widget may read, without knowing the app."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from time import monotonic
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from textual.theme import Theme

from jobtop.config.keymap import ACTIONS
from jobtop.history.playback import Playback
from jobtop.model.fleet import Fleet
from jobtop.protocol.events import Job
from jobtop.session import Session
from jobtop.ui.bindings import NO_KEY, KeyTable, format_key_label
from jobtop.ui.theme.palette import Palette
from jobtop.views.base.columns import Column, Entry

if TYPE_CHECKING:
    from jobtop.alerts.job_notices import JobNotices
    from jobtop.loading.relay_past import RelayPasts
    from jobtop.recording.recorder import Recorder


class Preferences(Struct, frozen=True):
    """The user's theme, keys, columns and character set."""

    theme: Theme
    keys: KeyTable
    columns: Mapping[str, Sequence[str]]
    """By view name, the columns that the config lists."""
    is_ascii: bool


class UiContext:
    """The session, the playback position and the preferences. One is shared by all screens and widgets."""

    palette: Palette
    """The app sets it with each theme."""

    def __init__(
        self, session: Session, preferences: Preferences, playback: Playback, recorder: "Recorder | None"
    ) -> None:
        self.session = session
        self.live_fleet = session.fleet
        """The model as it is now, even while the screen shows the past."""
        self.preferences = preferences
        self.playback = playback
        self.recorder = recorder
        self.usage_by: Column[Any] | None = None
        """The column of `jobs` by which the user has chosen to group usage."""
        self._job_notices: JobNotices | None = None
        self.wraps_logs = False
        """Whether a job log's long lines are wrapped, in every pane and screen that shows one."""

    @property
    def fleet(self) -> Fleet:
        """What the screen shows: the live model, or a moment of its past."""
        return self.playback.fleet

    @cached_property
    def relay_pasts(self) -> "RelayPasts":
        """What the relays among the sources keep of the past. The playback has it from its first use."""
        from jobtop.loading.relay_past import RelayPasts

        self.playback.remote = pasts = RelayPasts(self.session)
        return pasts

    @property
    def job_notices(self) -> "JobNotices":
        """The jobs that the user has asked to be told about. Its code loads with the first."""
        from jobtop.alerts.job_notices import JobNotices

        self._job_notices = self._job_notices or JobNotices(self.live_fleet)
        return self._job_notices

    def new_job_notices(self) -> list[str]:
        """Return what there is to tell of those jobs since the last call."""
        if (notices := self._job_notices) is None:
            return []
        watched = notices.vanished_ids
        news = list(notices.check(monotonic()))
        if notices.vanished_ids != watched:
            self.session.watch(notices, notices.vanished_ids)
        return news

    def has_notice_for(self, job: Entry[Job]) -> bool:
        """Return whether a job is among them."""
        return self._job_notices is not None and self._job_notices.is_chosen(job.cluster.name, job.record.id)

    def key_label(self, action: str) -> str:
        """Return an action's main key, as hints show it. For an action with none, it is the way through the palette."""
        key = self.preferences.keys[action][0]
        return f"{self.key_label('palette')} {ACTIONS[action].hint}" if key == NO_KEY else format_key_label(key)
