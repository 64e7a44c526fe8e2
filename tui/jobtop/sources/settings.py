"""A source's own settings: the user's values, checked against the defaults that the source declares."""

from collections.abc import Mapping

from jobtop.errors import BadSetting


def merge_settings(defaults: Mapping[str, object], given: Mapping[str, object]) -> dict[str, object]:
    """Return the defaults with the given values over them. Raise `BadSetting` for an unknown name or a wrong type."""
    for name, value in given.items():
        if name not in defaults:
            known = f"use {', '.join(defaults)}" if defaults else "this source has none"
            raise BadSetting(name, f"no such setting; {known}")
        if (expected := _describe_type(defaults[name])) not in (None, _describe_type(value)):
            raise BadSetting(name, f"expected {expected}")
    return {**defaults, **given}


def _describe_type(value: object) -> str | None:
    """Name a value's type as TOML has it. A default of any other type, such as None, allows every value."""
    match value:
        case bool():
            return "true or false"
        case int() | float():
            return "a number"
        case str():
            return "text"
        case list() | tuple():
            return "a list"
        case dict():
            return "a table"
    return None
