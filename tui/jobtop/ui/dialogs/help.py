"""The help dialog."""

from typing import ClassVar

from textual.binding import BindingType

from jobtop.config.keymap import ACTIONS
from jobtop.ui.bindings import NO_KEY, bind, format_key_label
from jobtop.ui.context import UiContext
from jobtop.ui.dialogs.base import Dialog, wrap_labelled
from jobtop.ui.styled_text import Line, section_rule

_KEY_GROUPS: dict[tuple[str, ...], str] = {
    (
        "pane_1",
        "pane_2",
        "pane_3",
        "pane_4",
        "next_pane",
        "previous_pane",
    ): "Focus a pane. Its number again shows its next tab",
    ("up", "down"): "Move; so do the wheel and a click",
    ("page_up", "page_down"): "Move a page",
    ("top", "bottom"): "Go to the first row, or the last; in the log, follow it again",
    ("sort", "reverse"): "Choose the sort column, or reverse the sort",
    ("left", "right"): "Scroll the columns that do not fit; in Activity, choose a time",
    ("step_back", "step_forward", "leap_back", "leap_forward"): "Go back, or forward, 10 seconds; or a minute",
    ("go_to_time", "go_to_change"): "Go to a time; or to that of the change under the cursor",
    ("longer_span", "shorter_span"): "Zoom Activity out to hours and days, or in; there, so do up and down",
    ("faster", "slower"): "Play faster or slower, from 1x to 100x",
    (
        "next_trouble",
        "previous_trouble",
    ): "The next or previous slow or failed exchange, or mark in Activity",
    ("copy", "copy_range"): "Copy the row; or the listed or lit nodes, as a range",
}
"""Actions that share one line of the help."""
_FILTERS = {
    "42  job:42,43": "A job, by id, parent or alias. Its nodes light up on the map",
    "user:ann": "Any column by its name; * is a wildcard",
    "label.tenant:acme": "A label. A row's details list all of its labels",
    "name==GET": "Exactly this name: no wildcard, range or other letter case",
    "state:failed": "Narrows the panes that have that state, and leaves the others",
    "node:gpu[01-04]": "Nodes, and what runs on them",
    "a100  gpus_free>=4": "A type of GPU, in nodes, jobs and the Free tab; where that many are free",
    "for<10m": "Nodes whose state has changed in the last ten minutes",
    "elapsed>2s  rss>4G": "Compare with > < >= <=",
    "is:slow": "Also failed, trouble (either), open, finished, locked, stale, task",
    'timeout  "two words"': "Search all text, in any letter case",
    "-user:ann": "The opposite. All terms must hold",
}
_MARKS = {
    "▲ SLOW": "Took longer than its threshold, or is still open past it",
    "✕": "Ended in an error, or was lost",
    "┄": "Exchanges are missing just before this one",
    "✕ ▲": "In the chart: a node went down; a job or process failed or was requeued",
    "░": "In the chart: a gap. The nodes were not seen, and the time counts for nothing",
    "●": "In the chart: the moment on screen",
    "Underlined id": "You will be told when this job starts or ends",
    "–": "Unknown, which is never the same as 0",
}


class HelpDialog(Dialog):
    """Explains the keys as the user has mapped them, the filter language, and the marks."""

    BINDINGS: ClassVar[list[BindingType]] = bind("help")

    def __init__(self, context: UiContext) -> None:
        super().__init__(context, "Help")

    def lines(self, width: int) -> list[Line]:
        lines: list[Line] = []
        for title, entries in (("Keys", self._keys()), ("Filter", _FILTERS), ("Marks", _MARKS)):
            if lines:
                lines.append([])
            lines.append(section_rule(title, width))
            for term, meaning in entries.items():
                lines += wrap_labelled(term, min(23, width // 2), meaning, width, ("bold accent", "text"))
        return lines

    def action_help(self) -> None:
        self.close()

    def _keys(self) -> dict[str, str]:
        """Return what each key, or group of keys, does."""
        entries = {}
        for name, action in ACTIONS.items():
            group = next((group for group in _KEY_GROUPS if name in group), (name,))
            keys = " ".join(format_key_label(key) for member in group for key in self.context.preferences.keys[member])
            if keys != NO_KEY:
                entries[keys] = _KEY_GROUPS.get(group, action.help)
        return entries
