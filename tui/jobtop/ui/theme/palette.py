"""The roles that the panes draw with, and their styles under one theme."""

from collections.abc import Mapping
from functools import cache

from rich.style import Style
from textual.color import Color

ATTRIBUTES = ("bold", "dim", "italic", "underline", "reverse")
ROLE_DEFAULTS: dict[str, tuple[str, float]] = {
    "muted": ("foreground", 0.4),
    "frame": ("foreground", 0.72),
    "frame-focus": ("primary", 0),
    "cursor": ("primary", 0.75),
    "chart-top": ("primary", 0),
    "chart-bottom": ("primary", 0.5),
    "exchange-slow": ("warning", 0),
    "exchange-error": ("error", 0),
    "node-free": ("success", 0),
    "node-busy": ("primary", 0),
    "node-deploying": ("secondary", 0),
    "node-configuring": ("secondary", 0),
    "node-to-be-removed": ("warning", 0),
    "node-down": ("error", 0),
    "node-lost": ("accent", 0),
    "node-asleep": ("foreground", 0.4),
}
"""The roles that a theme may set, each with its default: a palette colour, and how far it fades into the background."""


class Palette:
    """Turns a role into a style under one theme: call `style(role)`.

    A role is one of `ROLE_DEFAULTS`, `text`, or one of Textual's colour names. `bold ROLE` and `reverse ROLE` add an
    attribute, `cursor ROLE` puts it on the cursor, and `chart N` is N percent of the way up the chart.
    """

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._variables = variables
        self._background = Color.parse(variables["background"])
        self.style = cache(self._style)

    def _style(self, role: str) -> Style:
        first, _, rest = role.partition(" ")
        if first in ATTRIBUTES:
            return self.style(rest) + Style.parse(first)
        if first == "cursor":
            attributes, colour = self._look_up("cursor")
            if colour is None:
                # Reversing each cell's own colour would make a patchwork of the row.
                return self.style("text") + attributes
            return self.style(rest) + Style(bgcolor=colour.rich_color) + attributes
        attributes, colour = self._chart(int(rest)) if first == "chart" else self._look_up(role)
        colour = colour or Color.parse(self._variables["foreground"])
        return Style(color=colour.rich_color, bgcolor=self._background.rich_color) + attributes

    def _chart(self, percent: int) -> tuple[Style, Color | None]:
        attributes, top = self._look_up("chart-top")
        _, bottom = self._look_up("chart-bottom")
        # The terminal's own colours are unknown, so they cannot be blended.
        if top and bottom and top.ansi is None and bottom.ansi is None:
            return attributes, bottom.blend(top, percent / 100)
        return attributes, top

    def _look_up(self, role: str) -> tuple[Style, Color | None]:
        """Return a role's attributes, and its colour if it has one, from the theme or else by default."""
        value = self._variables.get("foreground" if role == "text" else role)
        if value is None:
            name, fade = ROLE_DEFAULTS[role]
            colour = Color.parse(self._variables[name])
            if fade and (colour.ansi is not None or self._background.ansi is not None):
                return Style.parse("reverse" if role == "cursor" else "dim"), None
            return Style(), colour.blend(self._background, fade) if fade else colour
        words = value.split()
        colours = [Color.parse(word) for word in words if word not in ATTRIBUTES]
        return Style.parse(" ".join(word for word in words if word in ATTRIBUTES)), colours[0] if colours else None
