"""Turns the bytes that a terminal sends into text, keys, pastes and mouse events.

Textual's parser raises on bytes that it does not expect, and passes on any sequence that it does not know as separate
keys, so that a terminal's reply could press `q`. Here the input is first cut into whole sequences, by the grammar of
ECMA-48. Textual then names the ones that are keys, and the rest are dropped.
"""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from math import inf

from textual import events
from textual._xterm_parser import XTermParser
from textual.constants import ESCAPE_DELAY
from textual.message import Message

UNFINISHED_TIMEOUT_S = 1
"""How long a sequence or a paste that has begun may wait for more."""
MAX_PASTE_CHARS = 2**16
"""More than any field holds, so a paste that is cut here is still refused whole."""
_MAX_SEQUENCE_CHARS = 1024

_ESC = "\x1b"
_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
_STRING = r"\x1b[\]P_^X][^\x00-\x1f]*"
_X10_MOUSE = r"\x1b\[M[^\x1b]"
_TOKEN = re.compile(
    rf"""
      (?P<text>       [^\x00-\x1f\x7f]+ )
    | (?P<unfinished> (?: \x1b | {_X10_MOUSE}{{0,2}} | \x1b\[\[ | \x1b\[(?!\d+\$)[ -?]* | \x1bO[\d;]* | {_STRING}\x1b? )
                      \Z )
    | (?P<sequence>   {_X10_MOUSE}{{3}}
                    | \x1b\[\[[A-E] | \x1b\[\d+\$    # Keys of the Linux console and of rxvt, which break the grammar.
                    | \x1b\[(?!M)[ -?]*[@-~]
                    | \x1bO[\d;]*[@-~] )
    | (?P<ignored>    {_STRING}(?:\x07|\x1b\\)?      # OSC, DCS and the like are always replies.
                    | {_X10_MOUSE}* | \x1b\[[ -?]* | \x1bO[\d;]* | \x1b\\ )    # Cut short by what follows.
    | (?P<key>        \x1b[0-9A-Za-z\t\x7f] | . )
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_NEVER_TYPED = (
    rf"\x1b\[[<?>]?\d+;[\d;]*(?:[MmRct]|\$y)|{_X10_MOUSE}{{3}}|{_STRING}(?:\x07|\x1b\\)"
    r"|\x1b\[200~(?:[^\x1b]*\x1b\[201~|[^\x1b]{64})"
)
"""Input that can only be a report or a paste, however long it stalled half way."""
_EIGHT_BIT_CONTROL = "[\x8f\x90\x9b-\x9f\udc8f\udc90\udc9b-\udc9f]"
_UNDECODED = "[\udc80-\udcff]"

_CURSOR_POSITION = re.compile(r"\x1b\[(\d+);(\d+)R", re.ASCII)
_DECIMAL_MOUSE = r"(?a)\x1b\[(<?)(\d+);(\d+);(\d+)([Mm])"
_MODIFY_OTHER_KEYS = r"(?a)\x1b\[27;(\d+);(\d+)~"
_KITTY_RELEASE = r"\x1b\[[\d:]*;\d*:3\D"
_KITTY_SUBFIELDS = r"^(\x1b\[\d*)[\d:]*(;\d*)?[\d:]*"

_X10_OFFSET = 32
_BUTTON_BITS, _MOTION_BIT, _WHEEL_BIT, _EXTRA_BUTTON_BIT = 3, 32, 64, 128


class TypedText(events.Event):
    """Printable characters that came one after another. They travel together, since there may be very many."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text


class InputParser:
    """Parses a terminal's input as it arrives. Pass it bytes with `feed`, and call `expire` whenever there are none."""

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        # Undecodable bytes are kept, because the oldest mouse reports hold coordinates as raw bytes.
        self._decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
        self._textual: XTermParser = XTermParser()
        self._unfinished = ""
        self._expired = ""
        """What last timed out, in case the link had only stalled."""
        self._paste: str | None = None
        self._paste_ends_in_ctrl_c = False
        self._fed_at = self._pasted_at = 0.0

    @property
    def deadline(self) -> float:
        """When to stop waiting for the rest of what has begun."""
        if self._paste is not None:
            return self._pasted_at + (ESCAPE_DELAY if self._paste_ends_in_ctrl_c else UNFINISHED_TIMEOUT_S)
        if self._unfinished == _ESC:
            return self._fed_at + ESCAPE_DELAY
        return self._fed_at + UNFINISHED_TIMEOUT_S if self._unfinished or self._decoder.getstate()[0] else inf

    def feed(self, data: bytes, now: float) -> list[Message]:
        """Parse more bytes, and return the events that are now complete."""
        self._fed_at = now
        text = self._decoder.decode(data)
        if self._expired and re.match(_NEVER_TYPED, self._expired + text):
            text = self._expired + text
        self._expired = ""
        return list(self._parse(text))

    def expire(self, now: float) -> list[Message]:
        """Once the deadline has passed, end what is unfinished, and return its events: a lone ESC is the Esc key."""
        if now < self.deadline:
            return []
        messages = list(self._parse(self._decoder.decode(b"", final=True)))
        self._expired, self._unfinished = self._unfinished, ""
        if self._paste is not None:
            # Ctrl-C in a paste is text, but with nothing after it, it is the user trying to get out.
            interrupt = self._keys("\x03") if self._paste_ends_in_ctrl_c else []
            self._expired = _PASTE_START + self._expired
            messages += [self._end_paste(), *interrupt]
        elif self._expired == _ESC:
            messages += self._keys(_ESC)
        return messages

    def _parse(self, text: str) -> Iterator[Message]:
        text, self._unfinished = _with_seven_bit_controls(self._unfinished + text), ""
        for found in _TOKEN.finditer(text):
            kind, token = found.lastgroup, found[0]
            if kind == "unfinished":
                self._unfinished = (
                    token if len(token) <= _MAX_SEQUENCE_CHARS else token[:_MAX_SEQUENCE_CHARS] + token[-1]
                )
            elif kind == "ignored" or (kind == "sequence" and len(token) > _MAX_SEQUENCE_CHARS):
                continue
            elif position := _CURSOR_POSITION.fullmatch(token):
                yield events.CursorPosition(int(position[2]) - 1, int(position[1]) - 1)
            elif token == _PASTE_START:
                self._add_to_paste("")
            elif self._paste is None and kind == "text":
                yield TypedText(_printable(token))
            elif self._paste is None:
                yield from self._mouse(token) or self._keys(token)
            elif token == _PASTE_END:
                yield self._end_paste()
            elif kind == "sequence":
                self._paste_ends_in_ctrl_c = any(key.key == "ctrl+c" for key in self._keys(token))
            else:
                self._add_to_paste(token)

    def _add_to_paste(self, text: str) -> None:
        self._paste = ((self._paste or "") + text)[:MAX_PASTE_CHARS]
        self._pasted_at, self._paste_ends_in_ctrl_c = self._fed_at, text == "\x03"

    def _end_paste(self) -> events.Paste:
        text, self._paste = self._paste or "", None
        return events.Paste("\n".join(map(_printable, text.replace("\t", " ").splitlines())))

    def _keys(self, token: str) -> list[events.Key]:
        """Return the keys that a control character or a sequence stands for; none if it is no key."""
        if len(token) == 2 and token[1].isalpha():
            known = list(self._textual._sequence_to_key_events(token))
            alt = self._textual._sequence_to_key_events(token[1], alt=True)
            return known or [events.Key(key.key, None) for key in alt]
        if re.match(_KITTY_RELEASE, token):
            return []
        with suppress(ValueError, OverflowError):  # A number that is no character.
            token = _as_plain_kitty_key(token)
            keys = list(self._textual._sequence_to_key_events(token))
            # Textual reads the number as a character whatever ends the sequence, so that `CSI 113 ~` would be `q`.
            is_function_key = token.startswith("\x1b[") and not token.endswith("u")
            return [key for key in keys if key.key != "<ignore>" and not (is_function_key and key.is_printable)]
        return []

    def _mouse(self, token: str) -> list[Message]:
        """Read a report in any of the encodings: X10, UTF-8, urxvt or SGR."""
        is_release = token.endswith("m")
        if decimal := re.fullmatch(_DECIMAL_MOUSE, token):
            code, x, y = int(decimal[2]) - (0 if decimal[1] else _X10_OFFSET), int(decimal[3]), int(decimal[4])
        elif token.startswith("\x1b[M"):
            code, x, y = (self._x10_number(char) for char in token[3:])
            is_release = False
        else:
            return []
        if not 0 <= code < _EXTRA_BUTTON_BIT or code & _MOTION_BIT or max(x, y) > 0xFFFF:
            return []
        if code & (_WHEEL_BIT | _BUTTON_BITS) == _BUTTON_BITS:
            # The old encodings do not say which button was released.
            code, is_release = code - _BUTTON_BITS, True
        event = self._textual.parse_mouse_code(f"\x1b[<{code};{x};{y}{'m' if is_release else 'M'}")
        return [] if event is None else [event]

    def _x10_number(self, char: str) -> int:
        sent = char.encode(self._encoding, "surrogateescape")
        return (sent[0] if len(sent) == 1 else ord(char)) - _X10_OFFSET


def _with_seven_bit_controls(text: str) -> str:
    """Spell CSI, ST and the like as ESC and a letter. Within an X10 mouse report the same bytes are coordinates."""

    def to_seven_bit(control: re.Match[str]) -> str:
        if "\x1b[M" in text[max(0, control.start() - 5) : control.start()]:
            return control[0]
        return _ESC + chr(ord(control[0]) % 0x100 - 0x40)

    return re.sub(_EIGHT_BIT_CONTROL, to_seven_bit, text)


def _as_plain_kitty_key(sequence: str) -> str:
    """Convert xterm's modifyOtherKeys, and drop the parts of kitty's form that Textual cannot read."""
    if found := re.fullmatch(_MODIFY_OTHER_KEYS, sequence):
        modifiers, code = found.groups()
        is_shifted_text = modifiers == "2" and chr(int(code)).isprintable()
        return f"\x1b[{code};;{code}u" if is_shifted_text else f"\x1b[{code};{modifiers}u"
    return re.sub(_KITTY_SUBFIELDS, r"\1\2", sequence)


def _printable(text: str) -> str:
    """Replace undecodable bytes with U+FFFD, and drop control characters."""
    return text if text.isprintable() else "".join(filter(str.isprintable, re.sub(_UNDECODED, "\ufffd", text)))
