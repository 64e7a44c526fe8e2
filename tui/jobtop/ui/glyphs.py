"""The glyph and role of each state. A colour never stands alone."""

from jobtop.protocol.events import Job
from jobtop.ui.styled_text import Span
from jobtop.views.base.columns import Entry
from jobtop.views.job_notes import trouble_of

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


def job_mark(entry: Entry[Job]) -> Span:
    """Return the glyph of a job's state, or a warning if it runs and is in trouble."""
    if entry.record.state == "running" and trouble_of(entry):
        return ("▲", "warning")
    return JOB_GLYPHS[entry.record.state]
