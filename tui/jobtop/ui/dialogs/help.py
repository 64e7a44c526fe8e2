"""The help dialog: questions with their answers, the keys, and then the references."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from textual.binding import BindingType

from jobtop.config.keymap import ACTIONS
from jobtop.ui.bindings import NO_KEY, bind, format_key_label
from jobtop.ui.context import UiContext
from jobtop.ui.dialogs.base import Dialog, wrap_labelled
from jobtop.ui.dialogs.questions import QUESTIONS
from jobtop.ui.styled_text import Line, flow, pad, section_rule, text_width, wrap
from jobtop.ui.widgets.footer import Hint, advice_words
from jobtop.views.base.view import View
from jobtop.views.catalog import VIEWS, filtered_views
from jobtop.views.vocabulary import terms_of

_QUESTION_WIDTH = 28
_LABEL_WIDTH = 22
_VIEW_WIDTH = 12
_KEY_SECTIONS = {
    "Keys": (
        "filter",
        "open",
        "back",
        "pane_1 pane_2 pane_3 pane_4",
        "next_pane previous_pane",
        "findings",
        "zoom",
        "export",
        "sources",
        "refresh",
        "palette",
        "help",
        "repaint",
        "quit",
    ),
    "Keys for a job or row": ("details", "logs", "wrap", "attach", "notify", "copy", "copy_range", "copy_command"),
    "Keys in a table": (
        "up down",
        "page_up page_down",
        "top bottom",
        "left right",
        "sort reverse",
        "group_by",
        "only_trouble",
        "next_trouble previous_trouble",
        "by_name",
    ),
    "Keys that go back in time": (
        "pause",
        "step_back step_forward",
        "leap_back leap_forward",
        "go_to_time",
        "go_to_change",
        "play",
        "faster slower",
        "longer_span shorter_span",
    ),
}
"""The actions on each line of each section."""
_SHARED_LINES = {
    "pane_1 pane_2 pane_3 pane_4": "Focus a pane. Its number again shows its next tab",
    "next_pane previous_pane": "Focus the next pane, or the previous",
    "up down": "Move; so do the wheel and a click",
    "page_up page_down": "Move a page",
    "top bottom": "Go to the first row, or the last; in a log, follow it again",
    "left right": "Scroll the columns that do not fit; in Activity, choose a time",
    "sort reverse": "Choose the sort column, or reverse the sort",
    "next_trouble previous_trouble": "The next or previous slow or failed exchange, or mark in Activity",
    "step_back step_forward": "Go back, or forward, 10 seconds",
    "leap_back leap_forward": "Go back, or forward, a minute",
    "faster slower": "Play faster or slower, from 1x to 100x",
    "longer_span shorter_span": "Zoom Activity out to hours and days, or in; there, so do up and down",
}
"""The text of each line that has several actions. Any other line has the keymap's."""
FILTER_EXAMPLES = {
    "42  job:42,43": "A job, by id, parent or alias. The map highlights its nodes",
    "user:ann,bo*": "Any field below. A comma means or, and * is a wildcard",
    "-user:ann": "The opposite. A row must pass all terms",
    'timeout  "two words"': "Search all text, in any letter case",
    "state:failed": "Narrows the panes that have that state, and leaves the others",
    "is:failed": "A condition. Each view's are listed below",
    "node:gpu[01-04]": "Nodes, and what runs on them",
    "a100  gpus_free>=4": "A type of GPU, in nodes, jobs and the Free tab; where that many are free",
    "elapsed>2s  rss>4G": "Compare with > < >= <=",
    "started>14:05": "Compare with a local time, or a day such as 2026-03-01",
    "for<10m": "Nodes whose state has changed in the last ten minutes",
    "label.tenant:acme": "A label. A row's details list all of its labels",
    "name==GET": "Exactly this name: no wildcard, range or other letter case",
    "source:prod": "One source, in every pane",
}
"""Two spaces separate the examples on one line."""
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
    """Answers common questions, and explains the keys as the user has mapped them, the filter, views and marks."""

    BINDINGS: ClassVar[list[BindingType]] = bind("help")

    def __init__(self, context: UiContext) -> None:
        super().__init__(context, "Help")
        self._lines_by_width: dict[int, list[Line]] = {}

    def hints(self) -> Sequence[Hint]:
        return (("down page_down", "keys, filter and views"), ("back", "close"))

    def lines(self, width: int) -> list[Line]:
        if width not in self._lines_by_width:
            self._lines_by_width = {width: list(self._draw(width))}
        return self._lines_by_width[width]

    def action_help(self) -> None:
        self.close()

    def _draw(self, width: int) -> Iterator[Line]:
        for question in QUESTIONS:
            yield from self._draw_answer(question.text, question.answer, width)
        yield from self._draw_answer("Anything else?", "{palette}, and type a word for it", width)
        for title, entries in _KEY_SECTIONS.items():
            yield from _draw_section(title, dict(map(self._describe_keys, entries)), _LABEL_WIDTH, width)
        yield from _draw_section("Filter", FILTER_EXAMPLES, _LABEL_WIDTH, width)
        summaries = {view.name: view.summary for view in VIEWS.values()}
        palette_key = self.context.key_label("palette")
        yield from _draw_section(f"Views, which {palette_key} opens by name", summaries, _VIEW_WIDTH, width)
        yield from _draw_section("Marks", _MARKS, _LABEL_WIDTH, width)
        terms = {view.name: _describe_terms(view) for view in filtered_views()}
        yield from _draw_section("The filter's conditions and fields, by view", terms, _VIEW_WIDTH, width)

    def _draw_answer(self, question: str, answer: str, width: int) -> Iterator[Line]:
        """Draw an answer beside its question, or under it if the dialog is narrow."""
        indent = _QUESTION_WIDTH
        if width < 2 * _QUESTION_WIDTH:
            yield from ([(piece, "bold text")] for piece in wrap(question, width))
            question, indent = "", 2
        for index, line in enumerate(flow(advice_words(self.context, answer, "text"), width - indent, gap=1)):
            yield [(pad("" if index else question, indent), "bold text"), *line]

    def _describe_keys(self, entry: str) -> tuple[str, str]:
        """Return the keys of one line's actions, and what they do."""
        labels: list[str] = []
        for action in entry.split():
            keys = self.context.preferences.keys[action]
            labels += [self.context.key_label(action)] if NO_KEY in keys else map(format_key_label, keys)
        return " ".join(labels), _SHARED_LINES.get(entry) or ACTIONS[entry].help


def _describe_terms(view: View[Any]) -> str:
    terms = " ".join(terms_of(view))
    return f"{terms} (and those of {view.members.name})" if view.members else terms


def _draw_section(title: str, entries: Mapping[str, str], label_width: int, width: int) -> Iterator[Line]:
    """Draw a title, and each text beside its label. A label that is too long for that has lines of its own."""
    label_width = min(label_width, width // 2)
    yield from ([], section_rule(title, width))
    for label, text in entries.items():
        is_long = text_width(label) >= label_width
        if is_long:
            yield from ([(piece, "bold accent")] for piece in wrap(label, width))
        yield from wrap_labelled("" if is_long else label, label_width, text, width, ("bold accent", "text"))
