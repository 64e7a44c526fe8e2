"""Sorting names that hold numbers."""

import re
from functools import lru_cache

_DIGITS = re.compile(r"[0-9]+")


def natural_key(text: str) -> str:
    """Return a sort key that puts n2 before n10."""
    return text.zfill(20) if text.isdigit() else _with_padded_numbers(text)


@lru_cache(maxsize=4096)
def _with_padded_numbers(text: str) -> str:
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), text.lower())
