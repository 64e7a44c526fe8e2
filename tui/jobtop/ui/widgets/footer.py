"""The bottom line: the keys that apply now, or a message."""

import re
from collections.abc import Sequence
from time import monotonic

from jobtop.config.keymap import ACTIONS
from jobtop.text.sanitize import sanitize
from jobtop.ui.bindings import NO_KEY
from jobtop.ui.context import UiContext
from jobtop.ui.styled_text import Line, Span, join_lines, line_width, text_width
from jobtop.ui.widgets.canvas import Canvas

MESSAGE_S = 10

Hint = tuple[str, str]
"""An action of the keymap, or a pair of them with a space between, and a word for what it does."""
_ALWAYS_HINTED: list[Hint] = [("help", "help"), ("quit", "quit")]
_WORD = re.compile(r"(?:`[^`]*`|\S)+")
_KEY_OR_CODE = re.compile(r"(\{\w+\}|`[^`]*`)")


def advice_words(context: UiContext, advice: str, role: str) -> list[Line]:
    """Draw each word of a text in which `{action}` stands for that action's key, and backticks mark what to type."""

    def draw(piece: str) -> Span:
        if piece.startswith("{"):
            return (context.key_label(piece.strip("{}")), "bold accent")
        return (piece.strip("`"), "accent") if piece.startswith("`") else (piece, role)

    return [[draw(piece) for piece in _KEY_OR_CODE.split(word) if piece] for word in _WORD.findall(advice)]


def key_hints(context: UiContext, hints: Sequence[Hint]) -> Line:
    """Draw each action's key, followed by its word. An action that has no key is left out."""
    pieces = (
        [("/".join(map(context.key_label, actions.split())), "bold accent"), (f" {word}", "muted")]
        for actions, word in hints
        if not any(NO_KEY in context.preferences.keys[action] for action in actions.split())
    )
    return join_lines(pieces, ("  ", "text"))


def fit_key_hints(context: UiContext, hints: Sequence[Hint], width: int, *, always: Sequence[Hint] = ()) -> Line:
    """Draw a bottom line of as many of the first `hints` as fit, followed by `always`."""
    kept = list(hints)
    while line_width(line := key_hints(context, [*kept, *always])) >= width and kept:
        kept.pop()
    return [(" ", "text"), *line]


def usual_hints(*actions: str) -> list[Hint]:
    """Return a hint for each action, with the keymap's word for it."""
    return [(action, ACTIONS[action].hint) for action in actions]


class Footer(Canvas):
    """Shows the key hints, or a message in their place."""

    def __init__(self, context: UiContext) -> None:
        super().__init__(context, id="footer")
        self.hints: Sequence[Hint] = ()
        """The screen's hints, the most useful first."""
        self.leading_hints: Sequence[Hint] = ()
        """Those that go before all but the way back, in the past too."""
        self._message = ("", "text")
        self._message_until = 0.0

    def show_message(self, message: str, role: str = "success", *, for_s: float = MESSAGE_S) -> None:
        """Show a message until the next key, or for some time."""
        self._message, self._message_until = (sanitize(message), role), monotonic() + for_s
        self.redraw()

    def adopt_message(self, other: "Footer") -> None:
        """Go on showing another footer's message. It is for a screen that is about to open unasked."""
        self._message, self._message_until = other._message, other._message_until

    def clear_message(self) -> None:
        """Bring the hints back."""
        if self._message_until:
            self._message_until = 0
            self.redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        if monotonic() < self._message_until:
            text, role = self._message
            if text_width(text) >= width:
                # The end of a long message is usually a file's name.
                text = text[: width // 3] + "…" + text[-(width - width // 3 - 2) :]
            return [[(f" {text}", role)]]
        return [fit_key_hints(self.context, self._ordered_hints(), width, always=_ALWAYS_HINTED)]

    def _ordered_hints(self) -> list[Hint]:
        hints = self._screen_hints(list(self.hints))
        way_back = [hint for hint in hints[:1] if hint[0] in ("pause", "back")]
        return [*way_back, *self.leading_hints, *hints[len(way_back) :]]

    def _screen_hints(self, hints: list[Hint]) -> list[Hint]:
        """Return the screen's hints. In the past or in a replay, the keys that move through time are added."""
        playback = self.context.playback
        if playback.is_paused:
            return [(name, "resume" if name == "pause" else word) for name, word in hints]
        if playback.moment is None and not playback.history.is_replay:
            return hints
        time_hints = usual_hints("step_back", "step_forward", "go_to_time")
        time_hints += [("play", "stop"), ("faster", "faster")] if playback.is_playing else [("play", "play")]
        time_hints = [hint for hint in hints if hint[0] == "go_to_change"] + time_hints
        others = [(name, word) for name, word in hints if name not in ("pause", "step_back", "go_to_change")]
        if playback.moment is None:
            return [*others[:2], *time_hints, *others[2:]]
        export_first = sorted(others, key=lambda hint: hint[0] != "export")
        return [("pause", "end" if playback.history.is_replay else "live"), *time_hints, *export_first]
