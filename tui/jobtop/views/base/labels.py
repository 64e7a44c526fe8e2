"""`label.NAME`: the column, and so the filter field, that a view has for each label of its rows."""

import re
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
_DOMAIN = re.compile(r"^[\w-]+\.[\w.-]+/(?=.)")
"""The start of a name such as `topology.kubernetes.io/zone`. A heading leaves it out, as kubectl's does."""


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
    return Column(LABEL_PREFIX + name, label_heading(name), TEXT, lambda row: read_one(read_all(row)))


def label_heading(name: str) -> str:
    """Return the heading of a label's column."""
    return sanitize(_DOMAIN.sub("", name).upper())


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


def has_label(fleet: Fleet, name: str, tags: Iterable[str] = LABELLED_TAGS) -> bool:
    """Return whether events of these types may have given a label."""
    return any(cluster.label_names.may_have(tag, name) for tag in tags for cluster in fleet.clusters.values())


def label_values(fleet: Fleet, name: str) -> Iterator[str]:
    """Return values of a label to suggest, from some rows of each table."""
    tables: list[Iterable[Any]] = [reversed(fleet.log.rows.recent.tail)]
    for cluster in fleet.clusters.values():
        tables += [reversed(cluster.jobs.by_id.values()), cluster.nodes.by_id.values(), cluster.jobs.processes]
    rows = chain.from_iterable(islice(table, _SUGGESTING_ROWS) for table in tables)
    return filter(None, map(label_reader(name), (row.labels for row in rows)))
