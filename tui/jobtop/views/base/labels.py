"""`label.NAME`: the column, and so the filter field, that a view has for each label of its rows."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from jobtop.model.fleet import Fleet
from jobtop.protocol.events import Labels
from jobtop.query.terms import LABEL_PREFIX
from jobtop.text.matching import fold_case
from jobtop.text.sanitize import sanitize
from jobtop.views.base.columns import TEXT, Column, Unit

LABELLED_TAGS = ("job", "node", "process", "exchange")
"""The types of event that have labels."""
_SUGGESTING_ROWS = 2000


def _format_labels(labels: Labels) -> str:
    return " ".join(f"{name}={value}" for name, value in labels.items())


_LABELS = Unit(_format_labels, sort_key=_format_labels, texts=list)


def labels_column(read: Callable[[Any], Labels | None]) -> Column[Any]:
    """Return the `labels` column, which holds all of a row's. A view that has it sets `labels_from` too."""
    return Column("labels", "LABELS", _LABELS, lambda row: read(row) or None, is_recorded=True)


@lru_cache(maxsize=4096)
def label_column(labels: Column[Any], name: str) -> Column[Any]:
    """Return the column for one name in a view's `labels` column. It is cached, as columns compare by identity."""
    read_all, read_one = labels.value, label_reader(name)
    return Column(LABEL_PREFIX + name, sanitize(name.upper()), TEXT, lambda row: read_one(read_all(row)))


def label_reader(name: str) -> Callable[[Labels | None], str | None]:
    """Return how to read one of a row's labels: that with this very name, else one that differs in letter case."""
    folded = fold_case(name)

    def read(labels: Labels | None) -> str | None:
        if not labels:
            return None
        if name in labels:
            return labels[name]
        # One search of all the names is quicker than folding each, and most often finds nothing.
        if folded not in fold_case("".join(labels)):
            return None
        return next((value for other, value in labels.items() if fold_case(other) == folded), None)

    return read


def label_names(fleet: Fleet, tags: Iterable[str] = LABELLED_TAGS) -> list[str]:
    """Return the names of the labels that events of these types have given."""
    clusters = fleet.clusters.values()
    return list(dict.fromkeys(name for tag in tags for cluster in clusters for name in cluster.label_names.of(tag)))


def is_label_of_others(fleet: Fleet, tag: str, name: str) -> bool:
    """Return whether only other types of event have a label, so that a term for it is meant for other views."""
    known = [cluster.label_names for cluster in fleet.clusters.values()]
    if any(names.may_have(tag, name) for names in known):
        return False
    return any(names.may_have(other, name) for other in LABELLED_TAGS for names in known)


def label_values(fleet: Fleet, name: str) -> Iterator[str]:
    """Return values of a label to suggest, from some rows of each table."""
    tables: list[Iterable[Any]] = [reversed(fleet.log.rows.recent.tail)]
    for cluster in fleet.clusters.values():
        tables += [reversed(cluster.jobs.by_id.values()), cluster.nodes.by_id.values(), cluster.jobs.processes]
    rows = chain.from_iterable(islice(table, _SUGGESTING_ROWS) for table in tables)
    return filter(None, map(label_reader(name), (row.labels for row in rows)))
