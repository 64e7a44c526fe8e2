"""Filter fields that mean more than a comparison with a column, such as `job:`, `node:`, `state:` and `is:`."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from itertools import chain
from operator import attrgetter
from typing import Any

from msgspec import Struct

from jobtop.model.boundedlog.masks import Mask, Match, RowBlock
from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.protocol.events import JOB_STATES, NODE_STATES, Job, Node, Phase, Process, Scope, replace
from jobtop.protocol.validation import canonical_spelling
from jobtop.query.matchers import (
    TextTest,
    match_any,
    match_field,
    node_test,
    source_test,
    state_test,
    text_test,
    wildcard_test,
)
from jobtop.query.terms import EXACTLY, Query, Term
from jobtop.text.noderange import expand_range
from jobtop.views.base.columns import Entry
from jobtop.views.base.dependencies import JOB_AND_PROCESS_TABLES, JOB_TABLES, Dependency

Compiler = Callable[[Term, Fleet], Match | None]
"""Turns a term into a test of rows, ignoring its negation. It returns None if the term does not apply."""
JobResolver = Callable[[Cluster, Collection[str]], set[str]]
"""Turns the names in a `job:` term into the values that a cluster's matching rows have."""
SHOWN_JOB_STATES = (*JOB_STATES, "completing")
WHOLE_ROW = "(row)"
"""A hidden field of every view, whose value is the row itself."""


class FilterField(Struct, frozen=True):
    """What `name:value` means in one view. Whatever is left out works as it does for the column of that name."""

    name: str
    compile: Compiler | None = None
    choices: Sequence[str] = ()
    """The only values that it accepts, in lower case. They are also its completions."""
    check: Callable[[str], None] | None = None
    """Raises ValueError, saying what to write instead, for a mistaken value. Values after `==` are not checked."""
    completions: Callable[[Fleet], Iterable[str]] | None = None
    depends_on: Dependency | None = None
    """What its test reads beyond the view's own dependency."""
    scope: Scope | None = None
    """A scope that must have been read too, beside the view's own, for the term to select anything."""
    needs_dependency: Callable[[Term], bool] = lambda term: True
    """Whether the test of one term reads what `depends_on` names."""
    usual_values: Callable[[Fleet], Iterable[str]] | None = None
    """For a field that takes a source's own words too, the values to name when some other matches nothing."""


def condition_field(conditions: Mapping[str, Match], depends_on: Dependency | None = None) -> FilterField:
    """Declare the values of `is:`, each with its test."""

    def compile_term(term: Term, fleet: Fleet) -> Match | None:
        return match_any([conditions[value] for value in map(str.lower, term.values) if value in conditions])

    return FilterField("is", compile_term, choices=tuple(conditions), depends_on=depends_on)


# source:


def _source_names(fleet: Fleet) -> Iterable[str]:
    return fleet.clusters


SOURCE_FIELD = FilterField(
    "source", lambda term, fleet: match_field("source", source_test(term)), completions=_source_names
)


# job:


def job_ids(cluster: Cluster, names: Iterable[str]) -> set[str]:
    """Return the ids of the reported jobs that these names mean: by id, by alias, or as their parent."""
    return {job_id for name in names for job_id in cluster.jobs.ids_named(name)}


def job_names(cluster: Cluster, names: Collection[str]) -> set[str]:
    """Return all that a row may call these jobs. It may use an alias, or name a job that was never reported."""
    ids = job_ids(cluster, names)
    return {*names, *ids, *(alias for job_id in ids for alias in cluster.jobs.by_id[job_id].aliases or ())}


def only_job_names(fleet: Fleet, query: Query) -> set[str] | None:
    """Return the only values of `job` that a matching row can have in any cluster, or None for any."""
    if query.job_term is None:
        return None
    return {name for cluster in fleet.clusters.values() for name in job_names(cluster, query.job_ids)}


def nodes_running(cluster: Cluster, names: Iterable[str]) -> set[str]:
    """Return the nodes of the jobs that these names mean."""
    jobs = cluster.jobs
    return {node for job_id in job_ids(cluster, names) for node in jobs.nodes_of(jobs.by_id[job_id])}


def newest_jobs(fleet: Fleet) -> Iterable[Job]:
    """Return each cluster's jobs, newest first, which is the order in which to suggest them."""
    return chain.from_iterable(reversed(cluster.jobs.by_id.values()) for cluster in fleet.clusters.values())


def _newest_job_ids(fleet: Fleet) -> Iterable[str]:
    return (job.id for job in newest_jobs(fleet))


def job_field(column_id: str, resolve: JobResolver = job_names, *, has_source: bool = True) -> FilterField:
    """Declare `job:` as a test of one column. A name means what it does in the row's own source, if rows have one."""

    def compile_term(term: Term, fleet: Fleet) -> Match:
        wanted = {cluster.name: resolve(cluster, term.values) for cluster in fleet.clusters.values()}

        def match(rows: RowBlock) -> Mask:
            mask = 0
            for source, values in wanted.items():
                found = rows.among(column_id, values)
                if found and has_source:
                    found &= rows.among("source", (source,))
                mask |= found
            return mask

        return match

    return FilterField("job", compile_term, completions=_newest_job_ids, depends_on=JOB_TABLES)


def _compile_job_by_record(term: Term, fleet: Fleet) -> Match:
    ids = {name: job_ids(cluster, term.values) for name, cluster in fleet.clusters.items()}
    nodes = {name: nodes_running(cluster, term.values) for name, cluster in fleet.clusters.items()}

    def test(row: Any) -> bool:
        match row:
            case Entry(cluster=cluster, record=Job(id=job_id) | Process(job=job_id) | Phase(job=job_id)):
                return job_id in ids.get(cluster.name, ())
            case Entry(cluster=cluster, record=Node(id=node_id)):
                return node_id in nodes.get(cluster.name, ())
        # Any other row stays, whether the term is negated or not. Only its `Selection` narrows such a view.
        return not term.is_negated

    return match_field(WHOLE_ROW, test)


JOB_FIELD_BY_RECORD = replace(job_field("job"), compile=_compile_job_by_record, depends_on=JOB_AND_PROCESS_TABLES)
"""`job:` for a view without a `job` column, which tests the record of each row that is an `Entry`."""


# user:, queue: and account:


OWNER_FIELDS = {"user": "user", "queue": "queue", "partition": "queue", "namespace": "queue", "account": "account"}
"""The filter fields that say whose a job is, and the attribute of a job that each tests."""


def owner_test(term: Term) -> TextTest:
    """Return the test for a term on one of the `OWNER_FIELDS`. `user:me` also matches whoever runs this jobtop."""
    if term.field != "user" or term.operator == EXACTLY or "me" not in map(str.lower, term.values):
        return text_test(term)
    from jobtop.sampling.users import own_user_name

    return wildcard_test((*term.values, own_user_name()))


def owner_fields(job_id_of: Callable[[Any], str | None] = attrgetter("record.job")) -> list[FilterField]:
    """Declare the `OWNER_FIELDS` as tests of a row's job, for a view whose rows have a `cluster`."""

    def compile_term(term: Term, fleet: Fleet) -> Match:
        read, test = attrgetter(OWNER_FIELDS[term.field or ""]), owner_test(term)

        def has_owner(row: Any) -> bool:
            job = row.cluster.jobs.by_id.get(job_id_of(row))
            return job is not None and (value := read(job)) is not None and test(value)

        return match_field(WHOLE_ROW, has_owner)

    return [FilterField(name, compile_term, depends_on=JOB_TABLES) for name in OWNER_FIELDS]


# node:


def _check_range(pattern: str) -> None:
    try:
        expand_range(pattern)
    except ValueError as error:
        raise ValueError(f"{error}; node==NAME takes a name as it is") from None


def _node_names(fleet: Fleet) -> Iterable[str]:
    return chain.from_iterable(cluster.nodes.by_id for cluster in fleet.clusters.values())


def node_field(field: str, depends_on: Dependency | None = None) -> FilterField:
    """Declare `node:` as a test of a column or hidden field that holds one node's name, or several."""
    return FilterField(
        "node",
        lambda term, fleet: match_field(field, node_test(term)),
        check=_check_range,
        completions=_node_names,
        depends_on=depends_on,
    )


# state:


def node_state_words(term: Term, fleet: Fleet) -> dict[str, str]:
    """Map each word that a term may use for a node's state, such as a source's own, to that state."""
    words: dict[str, str] = {state: state for state in NODE_STATES}
    if term.operator != EXACTLY:
        # An alert's filter is checked before any source has given its words.
        words["draining"] = "to_be_removed"
        for cluster in fleet.clusters.values():
            words |= {canonical_spelling(word): state for state, word in cluster.state_names.items()}
    return words


def names_any(term: Term, word: str, states: Iterable[str]) -> bool:
    """Return whether one of a term's words is, or is a pattern for, any of these states."""
    return any(map(state_test(replace(term, values=(word,))), states))


def spelled_out(term: Term, codes: Mapping[str, str]) -> Term:
    """Return a term with each short code, such as `PD`, as the word that it stands for."""
    if term.operator == EXACTLY:
        return term
    return replace(term, values=tuple(codes.get(word.lower(), word) for word in term.values))


def without_words_for(term: Term, others: Collection[str], own: Collection[str]) -> Term:
    """Return a shared term without the words that name only another view's states. Any unknown word stays."""
    if not term.is_shared:
        return term
    kept = (word for word in term.values if names_any(term, word, own) or not names_any(term, word, others))
    return replace(term, values=tuple(kept))


def words_beyond(term: Term, known: Collection[str]) -> Term:
    """Return a term with only the words that name none of jobtop's own values, and so may be a source's."""
    return replace(term, values=tuple(word for word in term.values if not names_any(term, word, known)))


_KNOWN_STATES = (*SHOWN_JOB_STATES, *NODE_STATES)


def is_known_state(word: str) -> bool:
    """Return whether a word is one of jobtop's own for the state of a job or node."""
    return canonical_spelling(word) in _KNOWN_STATES


def _check_state(word: str) -> None:
    # A process's state is free text, so only a near miss of a known state can be called a typo.
    state = canonical_spelling(word)
    if "*" not in state and state not in _KNOWN_STATES:
        nearest = get_close_matches(state, _KNOWN_STATES, n=1, cutoff=0.85)
        if nearest:
            raise ValueError(f"did you mean {nearest[0]}?")


def _known_states(fleet: Fleet) -> Iterable[str]:
    return _KNOWN_STATES


def state_field(
    compile_term: Compiler | None = None, usual_values: Callable[[Fleet], Iterable[str]] | None = None
) -> FilterField:
    """Declare `state:`. One filter serves every pane, so a compiler must skip words that are meant for another."""
    return FilterField("state", compile_term, check=_check_state, completions=_known_states, usual_values=usual_values)
