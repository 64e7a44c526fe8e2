"""The keymap as Textual bindings, with the user's changes."""

import re
from collections.abc import Mapping

from textual.binding import Binding, BindingType
from textual.keys import Keys, format_key

from jobtop.config.keymap import ACTIONS
from jobtop.config.settings import Config
from jobtop.ui.terminal.keys import key_name

KeyTable = Mapping[str, tuple[str, ...]]
"""The keys of every action."""
NO_KEY = "none"
"""Stands for the key of an action whose default the config has given to another. No terminal sends it."""

DEFAULT_KEYS: KeyTable = {name: tuple(action.keys.split(",")) for name, action in ACTIONS.items()}
_RESERVED = {"ctrl+c": "quitting", "ctrl+z": "suspending"}
_KEY = re.compile(r"((?:(?:ctrl|alt|shift)\+)*)(.+)", re.IGNORECASE)
_KEY_ALIASES = {"esc": "escape", "return": "enter", "pgup": "pageup", "pgdn": "pagedown"}
_LABELS = {"enter": "enter", "space": "space"}


def bind(*names: str) -> list[BindingType]:
    """Bind actions from the keymap to a widget's methods of the same name: `zoom` calls `action_zoom`."""
    return [bind_to(name, name) for name in names]


def bind_to(name: str, textual_action: str) -> Binding:
    """Bind an action from the keymap to a Textual action string. The binding's id lets the config remap it."""
    return Binding(ACTIONS[name].keys, textual_action, id=name, show=False)


def format_key_label(key: str) -> str:
    """Return a key as hints and the help show it."""
    return _LABELS.get(key) or format_key(key)


def resolve_keys(config: Config) -> KeyTable:
    """Return every action's keys, with the config's in place of the defaults.

    Raise ConfigError for a key that is unknown, reserved or given to two actions.
    """
    table = {name: keys for name, keys in DEFAULT_KEYS.items() if name not in config.keys}
    later_additions = [name for name in table if ACTIONS[name].is_later_addition]
    owners = {key: name for name, keys in table.items() if name not in later_additions for key in keys}
    for name, configured in config.keys.items():
        try:
            table[name] = tuple(map(_parse_key, configured))
            if not configured:
                raise ValueError("expected at least one key")
            for key in table[name]:
                if key in _RESERVED:
                    raise ValueError(f"{key} is kept for {_RESERVED[key]}")
                if owners.setdefault(key, name) != name:
                    raise ValueError(f"{format_key_label(key)} is the key for {owners[key]}; give that another key too")
        except ValueError as error:
            raise config.error(f"keys.{name}", error) from None
    for name in later_additions:
        table[name] = tuple(key for key in table[name] if key not in owners) or (NO_KEY,)
    return table


def _parse_key(text: str) -> str:
    """Return Textual's name for a key as the config spells it, or raise ValueError."""
    found = _KEY.fullmatch(text)
    modifiers, key = (found[1].lower(), found[2]) if found else ("", "")
    if len(key) == 1:
        if modifiers == "shift+" and key.isalpha():
            return key.upper()
        return modifiers + key_name(key.lower() if modifiers else key)
    key = _KEY_ALIASES.get(key.lower(), key.lower())
    if key not in {known.value for known in Keys}:
        raise ValueError(f'expected a key such as "x", "f2" or "ctrl+e", got {text!r}')
    return modifiers + key
