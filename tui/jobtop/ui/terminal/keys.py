"""Textual's names for keys."""

from textual.keys import _character_to_key


def key_name(character: str) -> str:
    """Return the name of the key that types a character, such as `slash` for `/`."""
    return _character_to_key(character)
