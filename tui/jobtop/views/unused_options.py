"""Warns of the user's options that mean nothing in a view."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any

from jobtop.model.fleet import Fleet
from jobtop.protocol.events import replace
from jobtop.query.terms import Query, Term, format_term, label_name
from jobtop.text.sanitize import sanitize
from jobtop.timing.steps import run_steps
from jobtop.views.base.columns import Column
from jobtop.views.base.filters import applies_to, missing_since, selection_for, view_tested_by
from jobtop.views.base.labels import has_label, label_names
from jobtop.views.base.notes import asks_for_unlisted_jobs, partial_listing_notes, usual_values_hint
from jobtop.views.base.standard_listing import make_rows, matching_slices
from jobtop.views.base.view import View
from jobtop.views.catalog import VIEWS


def unused_option_warnings(
    view: View[Any], fleet: Fleet, query: Query, columns: Iterable[Column[Any] | None] = ()
) -> Iterator[str]:
    """Name each filter term, and the baseline, that an exported view ignores, and each label or state that nothing has.

    The dashboard has no use for this: what one pane ignores is meant for another.
    """
    fields = [column.id for column in columns if column]
    for term in query.for_one_view().terms:
        if not applies_to(view, fleet, term):
            hint = "; did you mean state:?" if term.field == "status" and view.find_column("state") else ""
            yield sanitize(f"the filter {format_term(term)} does not apply to {view.name}{hint}")
        elif term.field:
            fields.append(term.field)
            yield from _unmatched_values(view, fleet, term)
    if problem := missing_since(view, fleet, query):
        yield sanitize(problem)
    # A view that sums jobs up says this in its own notes.
    if view.members is None and asks_for_unlisted_jobs(view, selection_for(fleet, query)):
        yield from partial_listing_notes(fleet, "the source lists {}")
    for name in dict.fromkeys(map(label_name, fields)):
        if name is not None and not has_label(fleet, name):
            nearest = get_close_matches(name, label_names(fleet), n=1)
            yield sanitize(f"nothing has the label {name}" + (f"; did you mean {nearest[0]}?" if nearest else ""))
    if fleet.baseline and not view.compares_with_baseline:
        compared = " and ".join(other.name for other in VIEWS.values() if other.compares_with_baseline)
        yield f"--baseline does not apply to {view.name}; it compares {compared}"


def _unmatched_values(view: View[Any], fleet: Fleet, term: Term) -> Iterator[str]:
    """Name each of a term's values that is none of its field's usual ones, and that no row has."""
    tested = view_tested_by(view, fleet, term)
    for value in term.values:
        single = replace(term, values=(value,), is_negated=False)
        if hint := usual_values_hint(tested, fleet, single):
            rows = run_steps(make_rows(tested, fleet, Query()))
            if not any(matching_slices(tested, fleet, Query.of(single), rows)):
                yield sanitize(f"no {tested.noun[0]} has {format_term(single)}; the {hint}")
