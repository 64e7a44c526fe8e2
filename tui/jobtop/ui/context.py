"""What every widget may know, without knowing the app."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from time import monotonic

from textual.theme import Theme

from jobtop.model.checkpoint import checkpoint
from jobtop.model.fleet import Fleet
from jobtop.ui.bindings import DEFAULT_KEYS, KeyTable, label
from jobtop.ui.palette import Palette


@dataclass(frozen=True)
class Preferences:
    theme: Theme
    keys: KeyTable = field(default_factory=lambda: DEFAULT_KEYS)
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    is_ascii: bool = False


class Context:
    palette: Palette
    """The app sets it with each theme."""

    def __init__(self, live: Fleet, preferences: Preferences) -> None:
        self.live = live
        self.fleet = live
        """What the screen shows: the live model, or a copy of it while paused."""
        self.preferences = preferences
        self.paused_at: float | None = None

    def toggle_pause(self) -> None:
        was_paused = self.paused_at is not None
        self.fleet, self.paused_at = (self.live, None) if was_paused else (checkpoint(self.live), monotonic())

    def key(self, action: str) -> str:
        """Return an action's main key, as hints show it."""
        return label(self.preferences.keys[action][0])
