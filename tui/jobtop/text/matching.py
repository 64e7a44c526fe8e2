"""Selecting rows a column at a time."""

from fnmatch import fnmatchcase


def fold_case(text: str) -> str:
    """Drop letter case without changing the length; dotted I is the one letter that `lower` would lengthen."""
    return text.replace("İ", "i").lower()


def matches_wildcard(text: str, pattern: str) -> bool:
    """Match with `*` as the only special character: brackets are common in real names."""
    return fnmatchcase(text, pattern.replace("[", "[[]").replace("?", "[?]"))
