"""Reads and checks the `[[alerts]]` of the config."""

import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from jobtop.config.toml import Section, parse_seconds
from jobtop.model.fleet import Fleet
from jobtop.query.terms import Query
from jobtop.views.base.filters import require_all_apply
from jobtop.views.base.view import View
from jobtop.views.catalog import view_named
from jobtop.views.variants import grouped_by
from jobtop.views.vocabulary import parse_query

MAX_ALERTS = 100
MAX_NAME_CHARS = 100
DEFAULT_TIMEOUT_S = 10
MAX_TIMEOUT_S = 300
_KEYS = ("name", "view", "by", "filter", "for", "run", "timeout")


@dataclass(frozen=True)
class AlertRule:
    """One `[[alerts]]` entry: the rows to be told of, and how."""

    name: str
    view: View[Any]
    query: Query
    for_s: float = 0
    """How long a row must match before the alert fires."""
    command: tuple[str, ...] = field(default=(), repr=False)
    timeout_s: float = DEFAULT_TIMEOUT_S

    @property
    def summary(self) -> str:
        """The rule in one line, without its command's arguments, which may hold a secret."""
        summary = f"{self.view.name} {self.query.text}".strip()
        if self.for_s:
            summary += f", for {self.for_s:g}s"
        if self.command:
            summary += f", run {self.command[0]}"
        return summary


def parse_alerts(top: Section) -> tuple[AlertRule, ...]:
    """Return the rules under `alerts`, or raise a ConfigError that names the bad one."""
    entries = top.values["alerts"]
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise top.error("alerts", "expected [[alerts]], with two brackets, above each rule")
    if len(entries) > MAX_ALERTS:
        raise top.error("alerts", f"there may be {MAX_ALERTS} at most")
    rules: dict[str, AlertRule] = {}
    for number, entry in enumerate(entries, 1):
        name = next((value for key, value in entry.items() if key.lower() == "name"), None)
        label = f'"{name[:MAX_NAME_CHARS]}"' if isinstance(name, str) and name.strip() else f"number {number}"
        section = Section(top.path, entry, f"alert {label}: ").restrict_keys(_KEYS)
        rule = _parse_rule(section)
        if rules.setdefault(rule.name, rule) is not rule:
            raise section.error("name", "two alerts have this name")
    return tuple(rules.values())


def _parse_rule(section: Section) -> AlertRule:
    name, view = section.get("name", str, _parse_name), section.get("view", str, view_named)
    if name is None or view is None:
        raise section.error("name" if name is None else "view", "is required")
    view = section.get("by", str, partial(grouped_by, view, fleet=None)) or view
    if isinstance(section.values.get("run"), str):
        raise section.error("run", 'expected a list such as ["notify-team", "--urgent"], since no shell is run')
    return AlertRule(
        name,
        view,
        query=section.get("filter", str, partial(_parse_filter, view)) or Query(),
        for_s=section.get("for", str | float, parse_seconds) or 0,
        command=section.get("run", list[str], partial(_parse_command, section.path)) or (),
        timeout_s=section.get("timeout", str | float, _parse_timeout) or DEFAULT_TIMEOUT_S,
    )


def _parse_name(text: str) -> str:
    if not 0 < len(text.strip()) <= MAX_NAME_CHARS:
        raise ValueError(f"expected 1 to {MAX_NAME_CHARS} characters")
    return text.strip()


def _parse_filter(view: View[Any], text: str) -> Query:
    """Parse a filter without any source's own words, so that a mistake is found at the start."""
    query = parse_query(text)
    require_all_apply(view, Fleet(), query)
    return query


def _parse_command(config_path: Path, words: list[str]) -> tuple[str, ...]:
    """Return the program and its arguments. A relative path is from the config's folder."""
    if not words or not words[0] or any("\0" in word for word in words):
        raise ValueError("expected a program, and then its arguments")
    program = os.path.expanduser(words[0])  # noqa: PTH111 (Path.expanduser raises on a bad ~user)
    return (str(config_path.absolute().parent / program) if "/" in program else program, *words[1:])


def _parse_timeout(value: str | float) -> float:
    if not 0 < (seconds := parse_seconds(value)) <= MAX_TIMEOUT_S:
        raise ValueError(f"expected more than 0s, and {MAX_TIMEOUT_S // 60}m at most")
    return seconds
