"""A count with its noun."""


def pluralize(count: int, singular: str, plural: str | None = None) -> str:
    """Return a count and its noun, such as `1 job` or `1,200 jobs`."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
