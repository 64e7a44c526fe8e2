"""The state that every widget may read, without knowing the app."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct
from textual.theme import Theme

from jobtop.history.playback import Playback
from jobtop.model.fleet import Fleet
from jobtop.session import Session
from jobtop.ui.bindings import KeyTable, format_key_label
from jobtop.ui.theme.palette import Palette

if TYPE_CHECKING:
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
        self.wraps_logs = False
        """Whether a job log's long lines are wrapped, in every pane and screen that shows one."""

    @property
    def fleet(self) -> Fleet:
        """What the screen shows: the live model, or a moment of its past."""
        return self.playback.fleet

    def key_label(self, action: str) -> str:
        """Return an action's main key, as hints show it."""
        return format_key_label(self.preferences.keys[action][0])
