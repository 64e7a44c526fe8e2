"""The sources' own words for a node, a process and a queue, such as worker, pod and partition."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

from jobtop.model.cluster import Cluster
from jobtop.text.sanitize import sanitize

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


def _plural_of(word: str) -> str:
    if word.endswith(("s", "x", "z", "ch", "sh")):
        return word + "es"
    return word[:-1] + "ies" if re.search("[^aeiou]y$", word) else word + "s"
