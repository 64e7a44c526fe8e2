"""Makes text of the names and keys that Dask's users choose."""

from jobtop.protocol.events import MAX_TEXT_CHARS


def json_safe_text(value: object, limit: int = MAX_TEXT_CHARS) -> str:
    """Return a name or key as JSON can carry it. The user chose it, so it may hold lone surrogates."""
    return str(value)[:limit].encode(errors="replace").decode()
