"""Suggests what a mistyped word was meant to be."""

from collections.abc import Collection
from difflib import get_close_matches


def suggest(typo: str, choices: Collection[str]) -> str:
    """Return the end of an error message, which names the nearest choice, or failing that, all of them."""
    nearest = get_close_matches(typo.lower(), choices, n=1)
    if typo and not nearest:
        nearest = [choice for choice in choices if choice.startswith(typo.lower())]
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(choices)}"
