"""Parses the values that DUCC writes the same way everywhere: ids, unset words, and times without a zone."""

from datetime import datetime, tzinfo


def is_ducc_id(text: str) -> bool:
    """Return whether the text can be the id of a DUCC job or process."""
    return text.isascii() and text.isdigit() and len(text) <= 18


def none_if_undefined(word: str | None) -> str | None:
    """Return a state or reason without padding, or None if it is empty or DUCC's `Undefined`."""
    word = (word or "").strip()
    return None if word.lower() in ("", "undefined") else word


def local_time_to_epochs(moment: datetime, zone: tzinfo | None) -> tuple[float, float]:
    """Return the earlier and the later epoch time that a local time can mean.

    They differ only in the hour that comes twice when the clocks go back.
    """
    first, second = (moment.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    return first, max(first, second)
