"""The line in which a filter is typed."""

from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.message import Message
from textual.suggester import Suggester
from textual.widgets import Input

from jobtop.query.terms import MAX_QUERY_CHARS, Query, QueryError
from jobtop.text.sanitize import sanitize
from jobtop.ui.context import UiContext
from jobtop.ui.styled_text import Span, text_width
from jobtop.ui.widgets.canvas import Label
from jobtop.views.vocabulary import complete_filter, parse_query

_HINT: Span = ("enter keeps  esc clears  tab completes ", "muted")


class _Completer(Suggester):
    """Suggests the rest of a field name or value, from the model on screen."""

    def __init__(self, context: UiContext) -> None:
        super().__init__(use_cache=False, case_sensitive=True)
        self._ui_context = context

    async def get_suggestion(self, value: str) -> str | None:
        return complete_filter(value, self._ui_context.fleet)


class FilterBar(Horizontal):
    """An input that posts the filter after each edit, and shows a syntax error beside it."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "clear"), Binding("tab,shift+tab", "complete")]

    @dataclass
    class Changed(Message):
        """The filter as far as it is valid. `is_final` means that the user has finished with the bar."""

        query: Query
        is_final: bool

    def __init__(self, context: UiContext, text: str) -> None:
        super().__init__()
        self._ui_context = context
        self._prompt = Label(context, (" filter ", "bold accent"), id="prompt")
        self._note = Label(context, _HINT, id="note")
        self.input = Input(
            text,
            placeholder="42  user:ann  node:gpu[01-04]  elapsed>2s  is:slow  any word",
            suggester=_Completer(context),
            max_length=MAX_QUERY_CHARS,
            select_on_focus=False,
            compact=True,
        )
        self.input.cursor_blink = False

    def compose(self) -> ComposeResult:
        yield from (self._prompt, self.input, self._note)

    def on_input_changed(self, event: Input.Changed) -> None:
        self._apply(event.value, is_final=False)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._apply(event.value, is_final=True)

    def action_clear(self) -> None:
        self._apply("", is_final=True)

    def action_complete(self) -> None:
        self.input.action_cursor_right()

    def _apply(self, text: str, *, is_final: bool) -> None:
        fleet = self._ui_context.live_fleet
        try:
            self.post_message(self.Changed(parse_query(text, fleet), is_final))
            note = _HINT if text else ("", "text")
        except QueryError as error:
            # Half a term is no mistake until Enter. The terms before it apply, and no fragment of it does.
            with suppress(QueryError):
                self.post_message(self.Changed(parse_query(text.rstrip().rpartition(" ")[0], fleet), is_final=False))
            note = (sanitize(f"{error} "), "error" if is_final else "warning")
        self._note.styles.width = text_width(note[0])
        self._note.show(note)
