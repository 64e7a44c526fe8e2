"""Turns lines into JSON messages: one to a line, or one indented over many, as `kubectl -o json` prints them."""

from jobtop.protocol.framing import MAX_FRAME_BYTES, Batch, Unreadable, parse_line
from jobtop.sources.files.blocks import TOO_LONG
from jobtop.sources.files.lines import Lines

_CLOSING_LINES = {b"{": b"}", b"[": b"]"}
"""By the first line of a message that has many."""


class MessageJoiner:
    """Makes batches of messages, each numbered by its first line, from a stream's lines as they come."""

    def __init__(self, line_count: int = 0) -> None:
        self.line_count = line_count
        self._held: list[bytes] = []
        """The lines of a message that is not complete yet."""
        self._held_bytes = 0
        self._held_position = 0

    def feed(self, lines: Lines) -> Batch:
        """Return the messages that these lines complete. Blank lines are left out."""
        messages: list[object] = []
        positions: list[int] = []
        for number, padded in enumerate(lines, self.line_count + 1):
            line = padded and padded.rstrip()
            if self._held:
                is_continuation = line is not None and self._hold(line)
                if not is_continuation or line == _CLOSING_LINES[self._held[0]]:
                    positions.append(self._held_position)
                    messages.append(self._release())
                if is_continuation:
                    continue
            if line == b"{" or line == b"[":
                self._held, self._held_bytes, self._held_position = [line], 0, number
            elif line != b"":
                positions.append(number)
                messages.append(line or TOO_LONG)
        self.line_count += len(lines)
        return Batch(messages, "line", positions)

    def finish(self) -> Batch:
        """Return the message that the stream ended in the middle of, if there is one."""
        return Batch([self._release()] if self._held else [], "line", self._held_position)

    def _hold(self, line: bytes) -> bool:
        """Add a line to the held message, if it belongs there. A cut message must not take the next with it."""
        opening, previous = self._held[0], self._held[-1]
        is_next_element = opening == b"[" and previous.endswith((b"[", b","))
        if line[:1].strip() and line != _CLOSING_LINES[opening] and not is_next_element:
            return False
        self._held_bytes += len(line) + 1
        if line and self._held_bytes <= MAX_FRAME_BYTES:
            self._held.append(line)
        return True

    def _release(self) -> bytes | Unreadable:
        held, self._held = self._held, []
        return b"\n".join(held) if self._held_bytes <= MAX_FRAME_BYTES else TOO_LONG


def parse_messages(messages: Batch) -> Batch:
    """Return the events of messages that are in jobtop's own protocol."""
    return messages.expanded([parse_line(each) if isinstance(each, bytes) else [each] for each in messages.items])
