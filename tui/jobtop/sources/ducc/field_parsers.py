"""The content of `job-processes-data.json.gz`, read and written."""

from datetime import datetime, tzinfo


def is_ducc_id(text: str) -> bool:
    """Whether it can be the id of a DUCC job or process."""
    return text.isascii() and text.isdigit() and len(text) <= 18


def none_if_undefined(word: str | None) -> str | None:
    word = (word or "").strip()
    return None if word.lower() in ("", "undefined") else word


def local_time_to_epochs(moment: datetime, zone: tzinfo | None) -> tuple[float, float]:
    """Return a local time as epoch seconds. The two differ in the hour that comes twice when the clocks go back."""
    first, second = (moment.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    return first, max(first, second)
