"""How a command line names jobs: with `--job`, or with bare ids among its sources."""

import os
import re
from collections.abc import Iterable

_JOB_IDS = r"(?:[0-9]+(?:[_+][0-9]+)?(?:,|$))+"
_LIST_ITEM = r'(?:"[^"]*"|\[[^\]]*\]|[^,])+'


def split_job_lists(words: Iterable[str]) -> tuple[str, ...]:
    """Return the names in some lists such as `17,18`. As in a filter, double quotes or brackets keep a comma."""
    names: list[str] = []
    for word in words:
        items = [item.strip() for item in re.findall(_LIST_ITEM, word) if item.strip()] if "," in word else []
        names += [item.removeprefix('"').removesuffix('"') for item in items] or [word]
    return tuple(dict.fromkeys(names))


def looks_like_job_ids(word: str) -> bool:
    """Whether a word is like `4182`, `4190_7` or `17,18`. No name in the config is, since those start with a letter."""
    return re.fullmatch(_JOB_IDS, word) is not None


def means_jobs(word: str) -> bool:
    """Whether a word among the sources stands for `--job`. A file of that name wins."""
    return looks_like_job_ids(word) and not os.path.lexists(word)
