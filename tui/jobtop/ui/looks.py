"""The glyph and role of each state. A colour never stands alone."""

from jobtop.ui.lines import Span

_NODE_GLYPHS = {
    "busy": "■",
    "free": "·",
    "deploying": "◌",
    "configuring": "◆",
    "to_be_removed": "▼",
    "down": "✕",
    "lost": "?",
    "asleep": "z",
}
NODE_LOOKS: dict[str, Span] = {
    state: (glyph, f"node-{state.replace('_', '-')}") for state, glyph in _NODE_GLYPHS.items()
}
JOB_LOOKS: dict[str | None, Span] = {
    "running": ("●", "success"),
    "pending": ("○", "secondary"),
    "paused": ("◆", "warning"),
    "failed": ("✕", "error"),
    "completed": ("·", "muted"),
    "cancelled": ("·", "muted"),
    "unknown": ("?", "muted"),
    None: (" ", "muted"),
}
