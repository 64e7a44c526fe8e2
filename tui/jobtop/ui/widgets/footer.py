"""The bottom line: the keys that apply now, or a message."""

from collections.abc import Sequence
from time import monotonic

from jobtop.config.keymap import ACTIONS
from jobtop.text.sanitize import sanitize
from jobtop.ui.context import UiContext
from jobtop.ui.lines import Line, join_lines, line_width, text_width
from jobtop.ui.widgets.canvas import Canvas

MESSAGE_S = 10


def key_hints(context: UiContext, hints: Sequence[tuple[str, str]]) -> Line:
    """Show actions' keys, each with a word for what it does."""
    return join_lines(
        ([(context.key_label(action), "bold accent"), (f" {word}", "muted")] for action, word in hints), ("  ", "text")
    )


class Footer(Canvas):
    def __init__(self, context: UiContext) -> None:
        super().__init__(context, id="footer")
        self.actions: Sequence[str] = ()
        self._message = ("", "text")
        self._message_until = 0.0

    def show_message(self, message: str, role: str = "success") -> None:
        self._message, self._message_until = (sanitize(message), role), monotonic() + MESSAGE_S
        self.redraw()

    def clear_message(self) -> None:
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
        hints = [(name, ACTIONS[name].hint) for name in self.actions]
        travel = self.context.playback
        if travel.is_paused:
            hints = [(name, "resume" if name == "pause" else word) for name, word in hints]
        elif travel.moment is not None or travel.history.is_replay:
            in_time = [(name, ACTIONS[name].hint) for name in ("step_back", "step_forward", "go_to_time")]
            in_time += [("play", "stop"), ("faster", "faster")] if travel.is_playing else [("play", "play")]
            if travel.moment is not None:
                in_time.insert(0, ("pause", "end" if travel.history.is_replay else "live"))
            others = [hint for hint in hints if hint[0] not in ("pause", "step_back")]
            if travel.moment is None:
                hints = [*others[:2], *in_time, *others[2:]]
            else:
                hints = [*in_time, *sorted(others, key=lambda hint: hint[0] != "export")]
        last = [("help", "help"), ("quit", "quit")]
        while line_width(line := key_hints(self.context, hints + last)) >= width and hints:
            hints.pop()
        return [[(" ", "text"), *line]]
