"""How a command line names jobs: with `--job`, or with bare ids among its sources."""

import os
import re
from collections.abc import Iterable

_JOB_IDS = r"(?:[0-9]+(?:[_+][0-9]+)?(?:,|$))+"


def split_job_lists(words: Iterable[str]) -> tuple[str, ...]:
    """Return the ids in some lists such as `17,18`. Any other word is one id, since an id may hold a comma."""
    names: list[str] = []
    for word in words:
        names += word.removesuffix(",").split(",") if looks_like_job_ids(word) else [word]
    return tuple(dict.fromkeys(names))


def looks_like_job_ids(word: str) -> bool:
    """Whether a word is like `4182`, `4190_7` or `17,18`. No name in the config is, since those start with a letter."""
    return re.fullmatch(_JOB_IDS, word) is not None


def means_jobs(word: str) -> bool:
    """Whether a word among the sources stands for `--job`. A file of that name wins."""
    return looks_like_job_ids(word) and not os.path.lexists(word)
