"""Notes on the rows that a view lacks."""

from collections.abc import Callable, Iterator
from typing import Any

from jobtop.model.fleet import Fleet
from jobtop.protocol.events import replace
from jobtop.query.terms import Query, Term
from jobtop.text.sanitize import sanitize
from jobtop.views.base.fields import OWNER_FIELDS, owner_test, words_beyond
from jobtop.views.base.filters import applies_to, selection_for, view_tested_by
from jobtop.views.base.view import EmptyReason, Selection, View
from jobtop.views.base.words import noun_of, own_word, word_for

SEE_SOURCES = "{sources} shows each source's state."
_MAX_NAMED_VALUES = 10


def explain_empty(view: View[Any], fleet: Fleet, query: Query) -> EmptyReason:
    """Say why a view has no rows: the user's filter, the terms of a drill-down, or else the view's own reason."""
    selection = selection_for(fleet, query)
    plural = noun_of(view, selection.clusters).plural if view.is_filtered else "sources"
    if any(applies_to(view, fleet, term) for term in query.as_typed.terms):
        # A grouped view may lack the members or the groups.
        subject = "Nothing matches" if view.members else f"No {plural} match"
        hints = [usual_values_hint(view, fleet, term) for term in query.as_typed.terms if not term.is_negated]
        details = [f"The {hint}." for hint in hints if hint]
        if asks_for_unlisted_jobs(view, selection):
            details.append(describe_listed_jobs(fleet))
        return EmptyReason(
            f"{subject} the filter.", " ".join(details), advice="{back} clears it, and {filter} edits it."
        )
    narrowing = [term for term in query.terms if term.field not in ("source", "job") and not term.is_negated]
    if any(applies_to(view, fleet, term) for term in narrowing):
        detail = describe_listed_jobs(fleet) if view.scope == "jobs" else ""
        return EmptyReason(f"No {plural} here.", detail, advice="{back} goes back.")
    return view.why_empty(selection) if view.why_empty else not_reported(plural)


def usual_values_hint(view: View[Any], fleet: Fleet, term: Term) -> str | None:
    """Name the usual values of a term's field in a view, if it has such and the term gives some other."""
    if term.field is None or not applies_to(view, fleet, term):
        return None
    field = view_tested_by(view, fleet, term).filter_field(term.field)
    usual = list(field.usual_values(fleet)) if field and field.usual_values else []
    if not usual or not words_beyond(term, usual).values:
        return None
    more = ", …" if len(usual) > _MAX_NAMED_VALUES else ""
    return sanitize(f"{term.field}s are {', '.join(usual[:_MAX_NAMED_VALUES])}{more}")


def asks_for_unlisted_jobs(view: View[Any], selection: Selection) -> bool:
    """Return whether a filter names a user or queue other than the only one whose jobs a source lists."""
    if view.scope == "nodes":
        return False
    for term in selection.query.terms:
        if term.field in OWNER_FIELDS and not term.is_negated:
            for cluster in selection.clusters:
                only = {"user": cluster.only_user, "queue": cluster.only_queue}.get(OWNER_FIELDS[term.field])
                if only and not all(owner_test(replace(term, values=(value,)))(only) for value in term.values):
                    return True
    return False


def not_reported(plural: str, detail: str = "") -> EmptyReason:
    """Return the reason that the sources have sent none of something."""
    return EmptyReason(f"No {plural} reported.", detail, SEE_SOURCES)


def no_nodes(selection: Selection) -> EmptyReason:
    """Return the `why_empty` of a view that is made of nodes."""
    return not_reported(word_for("node", selection.clusters).plural, "Not every source has them.")


def describe_listed_jobs(fleet: Fleet) -> str:
    """Return a sentence for each source that lists only some of the jobs."""
    return " ".join(partial_listing_notes(fleet, "The source lists {}."))


def truncation_notes(view: View[Any], fleet: Fleet) -> Iterator[str]:
    """Say what a view lacks because its source does not count it, or because of a bound."""
    for cluster in fleet.clusters.values():
        if view.scope in cluster.notes:
            note = sanitize(cluster.notes[view.scope])
            yield note if len(fleet.clusters) == 1 else f"{sanitize(cluster.name)}: {note}"
    if view.limit_notes is not None:
        yield from view.limit_notes(fleet)


def partial_listing_notes(fleet: Fleet, template: str) -> Iterator[str]:
    """Say of each source that lists only some of the jobs which those are, in the template's braces."""
    for cluster in fleet.clusters.values():
        whose = f"only {cluster.only_user}'s own jobs" if cluster.only_user else "only the jobs"
        where = f" in the {own_word('queue', cluster)} {cluster.only_queue}" if cluster.only_queue else ""
        if cluster.only_user or cluster.only_queue:
            note = template.format(whose + where)
            yield sanitize(note if len(fleet.clusters) == 1 else f"{cluster.name}: {note}")


def eviction_notes(kind: str) -> Callable[[Fleet], Iterator[str]]:
    """Return the `limit_notes` of a view that shows one of the kinds that `Cluster.evicted` counts."""

    def notes(fleet: Fleet) -> Iterator[str]:
        evicted = sum(cluster.evicted.get(kind, 0) for cluster in fleet.clusters.values())
        if evicted:
            yield f"{evicted:,} {kind} evicted (over the limit)"

    return notes
