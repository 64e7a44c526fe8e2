"""Case folding and wildcards, as the filter and the slow thresholds use them."""

from fnmatch import fnmatchcase


def fold_case(text: str) -> str:
    """Drop letter case without changing the length; dotted I is the one letter that `lower` would lengthen."""
    return text.replace("İ", "i").lower()


def matches_wildcard(text: str, pattern: str) -> bool:
    """Return whether a text matches a pattern. Only `*` is special, since brackets are common in real names."""
    return fnmatchcase(text, pattern.replace("[", "[[]").replace("?", "[?]"))
