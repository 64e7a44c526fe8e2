"""The notice under the header that a source's messages give no events."""

from rich.cells import chop_cells

from jobtop.text.sanitize import sanitize
from jobtop.ui.context import UiContext
from jobtop.ui.styled_text import Line, shorten, wrap
from jobtop.ui.widgets.canvas import Canvas
from jobtop.views.health import map_advice

_EXAMPLE_LINES = 2


class MapNotice(Canvas):
    """Says why a source shows nothing, with one of its messages and the command that helps. Else it takes no room."""

    DEFAULT_CSS = "MapNotice { height: 0; }"

    def __init__(self, context: UiContext) -> None:
        super().__init__(context, id="map-notice")
        self.line_count = 0

    def update_from_model(self) -> None:
        size = self.app.size
        height = min(len(self.draw(size.width, size.height)), size.height // 3)
        if height != self.line_count:
            self.styles.height = self.line_count = height
        if height:
            self.redraw()

    def update_for_clock(self) -> None:
        # A message that gives no event does not change the model's version.
        self.update_from_model()

    def draw(self, width: int, height: int) -> list[Line]:
        lines: list[Line] = []
        room = width - 4
        for stream in self.context.live_fleet.streams:
            if advice := map_advice(stream):
                name = f"{shorten(sanitize(stream.name), 30)}: " if len(self.context.live_fleet.streams) > 1 else ""
                problem = wrap(name + sanitize(advice.problem[0].upper() + advice.problem[1:]), room)[:2]
                example = shorten(f"The first: {sanitize(advice.example)}", _EXAMPLE_LINES * room)
                command = wrap(sanitize(advice.next_step), room)
                lines += [
                    [("   " if row else " ▲ ", "warning"), (text, "bold warning")] for row, text in enumerate(problem)
                ]
                lines += [[(f"   {text}", "text")] for text in chop_cells(example, room)[:_EXAMPLE_LINES]]
                lines += [[(f"   {text}", "bold accent")] for text in command]
        return lines
