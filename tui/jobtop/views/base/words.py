"""The sources' own words for a node, a process and a queue, such as worker, pod and partition."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any, Literal, NamedTuple, get_args

from jobtop.model.cluster import Cluster
from jobtop.text.sanitize import sanitize
from jobtop.views.base.view import View

Thing = Literal["node", "process", "queue"]
"""jobtop's word for something that a source may have its own word for."""
THINGS: tuple[Thing, ...] = get_args(Thing)
_MAX_WORD_CHARS = 24


class Noun(NamedTuple):
    """A word in both numbers, in lower case and safe to show. `pluralize(count, *noun)` counts with it."""

    singular: str
    plural: str


def word_for(thing: Thing, clusters: Iterable[Cluster]) -> Noun:
    """Return the word for a thing that all of these clusters use, or else jobtop's own."""
    words = {own_word(thing, cluster) for cluster in clusters}
    word = words.pop() if len(words) == 1 else thing
    return Noun(word, _plural_of(word))


def own_word(thing: Thing, cluster: Cluster) -> str:
    """Return one cluster's word for a thing, in the singular."""
    word = cluster.words.get(thing)
    return (word and sanitize(word[:_MAX_WORD_CHARS]).strip().lower()) or thing


def noun_of(view: View[Any], clusters: Iterable[Cluster]) -> Noun:
    """Return what these clusters call a row of a view."""
    thing = things_in(view).get("id")
    return Noun(*view.noun) if thing is None else word_for(thing, clusters)


@cache
def things_in(view: View[Any]) -> dict[str, Thing]:
    """Return the ids of the columns that name a thing. `id` does in a view whose rows are such things."""
    things: dict[str, Thing] = {"nodes": "node"}
    for thing in THINGS:
        things["id" if view.noun[0] == thing else thing] = thing
    return {column_id: thing for column_id, thing in things.items() if view.find_column(column_id)}


def _plural_of(word: str) -> str:
    if word.endswith(("s", "x", "z", "ch", "sh")):
        return word + "es"
    return word[:-1] + "ies" if re.search("[^aeiou]y$", word) else word + "s"
