"""What the painter sends, read back through a terminal emulator."""

import pyte
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import set_cell_size
from rich.color import ColorSystem
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from jobtop.ui.terminal.painter import Painter

WIDTH = 12
STYLES = [Style.parse(text) for text in ("none", "red", "bold red", "#102030 on #405060", "reverse", "on blue")]
SEGMENTS = st.builds(
    Segment, st.sampled_from(["a", "ab", " ", "   ", "■", "訓", "訓x練"]), st.sampled_from(STYLES), st.none()
)
LINES = st.lists(SEGMENTS, max_size=8).map(lambda segments: Strip(segments).adjust_cell_length(WIDTH, Style()))


def seen(*outputs):
    """Return what a terminal shows. A blank's ink does not show, unless it is reversed."""
    screen = pyte.Screen(WIDTH + 1, 2)
    pyte.Stream(screen).feed("".join(outputs))
    cells = [screen.buffer[y][x] for y in range(2) for x in range(WIDTH)]
    return [(cell.data, cell.bg) if cell.data in " " and not cell.reverse else cell for cell in cells]


@given(st.lists(st.tuples(LINES, LINES, st.booleans()), min_size=1, max_size=5))
def test_sending_only_changes_shows_the_same_as_sending_the_last_screen_whole(screens):
    painter, sent = Painter(WIDTH, 2, ColorSystem.TRUECOLOR), []
    for *lines, is_terminal_ready in screens:
        for y, line in enumerate(lines):
            painter.place(0, y, line)
        if is_terminal_ready:
            sent.append(painter.flush())
    console = Console(color_system="truecolor")
    whole = (f"\x1b[{y + 1};1H{line.render(console)}" for y, line in enumerate(screens[-1][:2]))
    assert seen(*sent, painter.flush()) == seen(*whole)


def test_one_changed_digit_costs_a_few_bytes_and_no_change_none():
    painter = Painter(80, 1, ColorSystem.TRUECOLOR)
    sent = []
    for text in ("14:02:11", "14:02:12", "14:02:12"):
        painter.place(0, 0, Strip([Segment(set_cell_size(text, 80))]))
        sent.append(painter.flush())
    assert sent[1:] == ["\x1b[1;8H2\x1b[m", ""]
