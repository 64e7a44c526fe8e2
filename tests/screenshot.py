"""Draws what the real command puts on a terminal as a PNG. Needs the DejaVu fonts.

python -m tests.screenshot docs/dashboard.png
"""

import sys

from PIL import Image, ImageDraw, ImageFont

from tests.terminal import JOBTOP, Terminal

CELL_WIDTH, CELL_HEIGHT = 9, 18
_EIGHTHS = "▁▂▃▄▅▆▇█"
_NAMED = {"brown": "gold", "blue": "dodgerblue", "green": "limegreen", "red": "tomato"}


def _colour(name, default):
    return default if name == "default" else _NAMED.get(name, f"#{name}" if len(name) == 6 else name)


def render(screen, path):
    fonts = [ImageFont.truetype(f"DejaVuSansMono{weight}.ttf", 15) for weight in ("", "-Bold")]
    image = Image.new("RGB", (screen.columns * CELL_WIDTH, screen.lines * CELL_HEIGHT))
    draw = ImageDraw.Draw(image)
    for y in range(screen.lines):
        for x in range(screen.columns):
            cell = screen.buffer[y][x]
            ink, paper = _colour(cell.fg, "#cccccc"), _colour(cell.bg, "#000000")
            ink, paper = (paper, ink) if cell.reverse else (ink, paper)
            left, top = x * CELL_WIDTH, y * CELL_HEIGHT
            right, bottom = left + CELL_WIDTH - 1, top + CELL_HEIGHT - 1
            draw.rectangle((left, top, right, bottom), paper)
            if cell.data and cell.data in _EIGHTHS:
                # Terminals draw these themselves, edge to edge.
                height = CELL_HEIGHT * (_EIGHTHS.index(cell.data) + 1) // 8
                draw.rectangle((left, bottom - height + 1, right, bottom), ink)
            else:
                draw.text((left, top), cell.data, ink, fonts[cell.bold])
    image.save(path, optimize=True)


if __name__ == "__main__":
    with Terminal(JOBTOP, "demo", "--theme", "dark", size=(140, 38)) as terminal:
        terminal.wait_for("events/s")
        render(terminal.screen, sys.argv[1])
