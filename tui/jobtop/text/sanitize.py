"""Makes outside text safe to show in a terminal."""

import re
import unicodedata

# Terminals disagree on how wide these make their neighbours, which would shift the rest of a row.
_EMOJI_MODIFIERS = re.compile("[\ufe00-\ufe0f\U0001f3fb-\U0001f3ff\u200d]")
_INVISIBLE_CATEGORIES = frozenset({"Cc", "Cf", "Cn", "Cs", "Zl", "Zp"})
"""Unicode's controls, format codes (such as right-to-left marks), unassigned codes, surrogates and line separators."""
_CONTROL_PICTURES = 0x2400
"""Where Unicode's symbols for the ASCII control codes start, in the same order: ␀, ␁ and so on."""


def sanitize(text: str) -> str:
    """Replace whatever a terminal would obey, or not show, with a placeholder."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(map(_placeholder, _EMOJI_MODIFIERS.sub("", text)))


def _placeholder(char: str) -> str:
    if char < " ":
        return chr(_CONTROL_PICTURES + ord(char))
    if char == "\x7f":
        return "␡"
    return "�" if unicodedata.category(char) in _INVISIBLE_CATEGORIES else char
