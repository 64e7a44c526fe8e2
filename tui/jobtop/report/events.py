"""What the reporter keeps of each kind of span until the next flush."""

_MAX_NAME_CHARS = 512


def json_safe_name(name: object) -> str:
    """Return a name as JSON can carry it, whatever the program passed."""
    if type(name) is str and name.isascii():
        return name[:_MAX_NAME_CHARS]
    try:
        return str(name)[:_MAX_NAME_CHARS].encode(errors="replace").decode()
    except Exception:
        return type(name).__name__
