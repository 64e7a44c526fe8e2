"""Warns of the user's options that mean nothing in a view."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any

from jobtop.model.fleet import Fleet
from jobtop.query.terms import Query, format_term, label_name
from jobtop.text.sanitize import sanitize
from jobtop.views.base.columns import Column
from jobtop.views.base.filters import applies_to
from jobtop.views.base.labels import has_label, label_names
from jobtop.views.base.view import View
from jobtop.views.catalog import VIEWS


def unused_option_warnings(
    view: View[Any], fleet: Fleet, query: Query, columns: Iterable[Column[Any] | None] = ()
) -> Iterator[str]:
    """Name each filter term, and the baseline, if an exported view ignores it, and each label that nothing has.

    The dashboard has no use for this: what one pane ignores is meant for another.
    """
    fields = [column.id for column in columns if column]
    for term in query.terms:
        if not applies_to(view, fleet, term):
            yield sanitize(f"the filter {format_term(term)} does not apply to {view.name}")
        elif term.field:
            fields.append(term.field)
    for name in dict.fromkeys(map(label_name, fields)):
        if name is not None and not has_label(fleet, name):
            nearest = get_close_matches(name, label_names(fleet), n=1)
            yield sanitize(f"nothing has the label {name}" + (f"; did you mean {nearest[0]}?" if nearest else ""))
    if fleet.baseline and not view.compares_with_baseline:
        compared = " and ".join(other.name for other in VIEWS.values() if other.compares_with_baseline)
        yield f"--baseline does not apply to {view.name}; it compares {compared}"
