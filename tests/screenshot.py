"""Draws the README's pictures from what the real command puts on a terminal. Needs the DejaVu fonts.

python -m tests.screenshot docs/images
"""

import sys
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from tests.terminal import JOBTOP, Terminal

CELL_WIDTH, CELL_HEIGHT = 9, 18
_EIGHTHS = "▁▂▃▄▅▆▇█"
_NAMED = {"brown": "gold", "blue": "dodgerblue", "green": "limegreen", "red": "tomato"}


class Picture(NamedTuple):
    size: tuple[int, int]
    steps: list[tuple[str, str]]
    options: tuple[str, ...] = ()


PICTURES = {
    "dashboard": Picture((140, 36), [("", "events/s")]),
    "sweep": Picture((120, 30), [("", "lr-sweep"), ("\r", "loss.backward()")], ("--job", "4150")),
    "gpus": Picture((120, 30), [("", "finetune-llm"), ("\r", "items done")], ("--job", "4162")),
    "usage": Picture((120, 30), [("", "events/s"), ("11", "GPUS FREE"), ("44", "busy → lost")], ("--by", "account")),
}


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


def draw_picture(picture, path):
    """Open the demo, press each step's keys and wait for its text, and save the screen."""
    with Terminal(JOBTOP, "demo", "--theme", "dark", *picture.options, size=picture.size) as terminal:
        for keys, text in picture.steps:
            terminal.type(keys)
            terminal.wait_for(text)
        terminal.read(0.2)
        render(terminal.screen, path)


if __name__ == "__main__":
    for name, picture in PICTURES.items():
        draw_picture(picture, Path(sys.argv[1], f"{name}.png"))
