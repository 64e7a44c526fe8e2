"""The line that shows where in the history the screen is."""

from textual import events

from jobtop.text.units import format_time
from jobtop.ui.context import UiContext
from jobtop.ui.styled_text import Line, line_width
from jobtop.ui.widgets.canvas import Canvas


class HistoryBar(Canvas):
    """A track from the history's start to its end, with a mark at the moment on screen. A click seeks."""

    def __init__(self, context: UiContext) -> None:
        super().__init__(context, id="history-bar")
        self._track = range(0)
        """The screen columns that the track covers."""

    @property
    def should_show(self) -> bool:
        """Whether there is a position to show: in a replay, or after going back."""
        playback = self.context.playback
        has_length = playback.history.is_replay and playback.start < playback.history.end
        return has_length or (playback.moment is not None and not playback.is_paused)

    def draw(self, width: int, height: int) -> list[Line]:
        playback = self.context.playback
        history, start, end = playback.history, playback.start, playback.history.end
        dropped = "" if history.is_complete or start < history.start else "…"
        left: Line = [(f" {dropped}{format_time(start, end)} ", "muted")]
        speed = f"{'▶' if playback.is_playing else ' '}{playback.speed}x"
        right: Line = [
            (f" {format_time(end, end) if history.is_replay else 'now'} ", "muted"),
            (f"{speed:>5} ", "bold accent" if playback.is_playing else "muted"),
        ]
        self._track = range(line_width(left), width - line_width(right))
        share = 1 if playback.moment is None or end <= start else max(0, (playback.moment - start) / (end - start))
        before = round(min(1, share) * (len(self._track) - 1))
        track = [("━" * before, "warning"), ("●", "bold warning"), ("─" * (len(self._track) - before - 1), "frame")]
        return [[*left, *track, *right]]

    def on_click(self, event: events.Click) -> None:
        playback = self.context.playback
        if event.x in self._track[1:]:
            share = self._track.index(event.x) / (len(self._track) - 1)
            playback.go_to(playback.start + share * (playback.history.end - playback.start))
