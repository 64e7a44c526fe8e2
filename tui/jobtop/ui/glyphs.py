"""The glyph and role of each state. A colour never stands alone."""

from jobtop.ui.styled_text import Span

_NODE_CHARACTERS = {
    "busy": "■",
    "free": "·",
    "deploying": "◌",
    "configuring": "◆",
    "to_be_removed": "▼",
    "down": "✕",
    "lost": "?",
    "asleep": "z",
}
NODE_GLYPHS: dict[str, Span] = {
    state: (glyph, f"node-{state.replace('_', '-')}") for state, glyph in _NODE_CHARACTERS.items()
}
JOB_GLYPHS: dict[str | None, Span] = {
    "running": ("●", "success"),
    "pending": ("○", "secondary"),
    "paused": ("◆", "warning"),
    "failed": ("✕", "error"),
    "completed": ("·", "muted"),
    "cancelled": ("·", "muted"),
    "unknown": ("?", "muted"),
    None: (" ", "muted"),
}
PROBLEM_GLYPHS: dict[str, Span] = {
    "loading": ("◌", "muted"),
    "stale": ("▲", "warning"),
    "unreachable": ("✕", "error"),
    "forbidden": ("!", "accent"),
}
"""By the kind of a `SourceProblem`."""
