"""What every view consists of."""

from collections.abc import Collection
from difflib import get_close_matches


def suggest(typo: str, choices: Collection[str]) -> str:
    """Name the nearest choice, or failing that, all of them."""
    nearest = get_close_matches(typo.lower(), choices, 1) or [c for c in choices if typo and c.startswith(typo.lower())]
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(choices)}"
