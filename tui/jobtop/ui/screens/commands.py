"""What the command palette offers on a screen, and how a search finds it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from jobtop.config.keymap import ACTIONS
from jobtop.query.terms import Query
from jobtop.ui.bindings import NO_KEY
from jobtop.ui.dialogs.help import FILTER_EXAMPLES
from jobtop.ui.dialogs.questions import QUESTIONS
from jobtop.ui.screens.monitor import MonitorScreen
from jobtop.ui.screens.view import ViewScreen
from jobtop.ui.widgets.footer import advice_words
from jobtop.views.base.view import View
from jobtop.views.catalog import VIEWS, filtered_views
from jobtop.views.vocabulary import parse_query, terms_of


class Command(NamedTuple):
    """One entry of the command palette. Its texts are plain, and not markup."""

    title: str
    help: str
    run: Callable[[], object]
    keywords: str = ""
    is_listed: bool = True
    """Whether it shows before anything is typed."""


def commands_of(screen: MonitorScreen) -> list[Command]:
    """Return the questions, actions, views and filter terms, in the order in which to offer them."""
    actions = _action_commands(screen)
    return [*_question_commands(screen, actions), *actions.values(), *_view_commands(screen), *_filter_commands(screen)]


def search(commands: Iterable[Command], text: str) -> list[Command]:
    """Return the commands that have every typed word at the start of one of their own, the best first.

    A title that is typed in full is best, and a command that needs its help to match is worst.
    """
    typed = _words(text)
    if not typed:
        return [command for command in commands if command.is_listed]
    starts = [word.removesuffix("s") if len(word) > 3 else word for word in typed]

    def matches(*texts: str) -> bool:
        words = _words(" ".join(texts))
        return all(any(word.startswith(start) for word in words) for start in starts)

    def rank(command: Command) -> tuple[bool, ...]:
        title, keywords = command.title, command.keywords
        return _words(title) == typed, command.is_listed, matches(title), matches(keywords), matches(title, keywords)

    found = [each for each in commands if matches(each.title, each.keywords, each.help)]
    return sorted(found, key=rank, reverse=True)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def _question_commands(screen: MonitorScreen, actions: dict[str, Command]) -> Iterator[Command]:
    for question in QUESTIONS:
        words = advice_words(screen.context, question.answer, "text")
        answer = " ".join("".join(text for text, _ in word) for word in words)
        if question.view is None:
            run = actions[question.action or ""].run
        else:
            run = partial(_open_view, screen, VIEWS[question.view], parse_query(question.filter))
        yield Command(question.text, f"Keys: {answer}", run, question.keywords)


def _action_commands(screen: MonitorScreen) -> dict[str, Command]:
    """Return a command for each action. One that the current pane and its screen lack says so when it is run."""
    bound = {active.binding.id: active for active in screen.active_bindings.values()}
    commands = {}
    for name, action in ACTIONS.items():
        has_key = NO_KEY not in screen.context.preferences.keys[name]
        key = f"Key: {screen.context.key_label(name)}" if has_key else "It has no key"
        run: Callable[[], object]
        if active := bound.get(name):
            run = partial(screen.app.run_action, active.binding.action, active.node)
        else:
            run = partial(screen.footer.show_message, f"Not in this pane: {action.help}", "muted")
            key += ", but not in this pane"
        keywords = f"{name} {action.hint} {action.keywords}"
        commands[name] = Command(action.help, key, run, keywords)
    del commands["palette"]
    return commands


def _view_commands(screen: MonitorScreen) -> Iterator[Command]:
    for view in VIEWS.values():
        run = partial(_open_view, screen, view, screen.filter)
        yield Command(f"View: {view.name}", view.summary or "As a table", run, f"{view.title} {view.keywords}")


def _filter_commands(screen: MonitorScreen) -> Iterator[Command]:
    """Yield a command for each example and each term, which starts it in the filter bar."""
    views_by_term = defaultdict(list)
    for view in filtered_views():
        for term in terms_of(view):
            views_by_term[term if ":" in term else f"{term}:"].append(view.name)
    helps = {term: f"Narrows {', '.join(names)}" for term, names in views_by_term.items()}
    examples = {example.split("  ")[-1]: text for example, text in FILTER_EXAMPLES.items()}
    for term, text in (examples | helps).items():
        run = partial(screen.filtering.open_bar, term)
        yield Command(f"Filter: {term}", text, run, is_listed=False)


def _open_view(origin: MonitorScreen, view: View[Any], query: Query) -> None:
    origin.app.push_screen(ViewScreen(origin.context, view, query))
