"""The line that shows where in the history the screen is."""

from textual import events

from jobtop.text.units import format_time
from jobtop.ui.context import UiContext
from jobtop.ui.lines import Line, line_width
from jobtop.ui.widgets.canvas import Canvas


class HistoryBar(Canvas):
    def __init__(self, context: UiContext) -> None:
        super().__init__(context, id="timeline")
        self._track = range(0)

    @property
    def should_show(self) -> bool:
        travel = self.context.playback
        has_length = travel.history.is_replay and travel.history.start < travel.history.end
        return has_length or (travel.moment is not None and not travel.is_paused)

    def draw(self, width: int, height: int) -> list[Line]:
        travel = self.context.playback
        history, start, end = travel.history, travel.history.start, travel.history.end
        dropped = "" if history.is_complete else "…"
        left: Line = [(f" {dropped}{format_time(start, end)} ", "muted")]
        speed = f"{'▶' if travel.is_playing else ' '}{travel.speed}x"
        right: Line = [
            (f" {format_time(end, end) if history.is_replay else 'now'} ", "muted"),
            (f"{speed:>5} ", "bold accent" if travel.is_playing else "muted"),
        ]
        self._track = range(line_width(left), width - line_width(right))
        share = 1 if travel.moment is None or end <= start else max(0, (travel.moment - start) / (end - start))
        before = round(min(1, share) * (len(self._track) - 1))
        track = [("━" * before, "warning"), ("●", "bold warning"), ("─" * (len(self._track) - before - 1), "frame")]
        return [[*left, *track, *right]]

    def on_click(self, event: events.Click) -> None:
        travel = self.context.playback
        if event.x in self._track[1:]:
            share = self._track.index(event.x) / (len(self._track) - 1)
            travel.go_to(travel.history.start + share * (travel.history.end - travel.history.start))
