"""What a terminal can send, as xterm's ctlseqs and kitty's keyboard protocol spell it, and what each means."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from textual import events

from jobtop.ui.terminal.input_parser import MAX_PASTE_CHARS, InputParser, TypedText
from tests.terminal import REPLIES

CLICK = ["MouseDown 9,4", "MouseUp 9,4"]
MEANINGS = {
    # Text, and keys in the old encodings.
    b"caf\xe9\r": [*"caf\ufffd", "enter"],
    b"caf\xe9": [*"caf\ufffd"],
    "é訓🙂".encode(): [*"é訓🙂"],
    b"\xf1": ["\ufffd"],
    b"\x1b": ["escape"],
    b"\x1b\x1b\x1b": ["escape"] * 3,
    b"\x1b\r\x1b/\x1b\x03": ["escape", "enter", "escape", "/", "escape", "ctrl+c"],
    b"\x1bq\x1bQ": ["alt+q", "alt+shift+q"],
    b"\x1b[A\x1bOA\x1b[1;5A\x9bA\xc2\x9bA": ["up", "up", "ctrl+up", "up", "up"],
    b"\x1b[5~\x1b[Z\x1b[[A\x1b[3$\x1b[5^": ["pageup", "shift+tab", "f1", "shift+delete", "ctrl+pageup"],
    b"\x1bOq\x1bOM\x1b[G": ["1", "enter"],
    # modifyOtherKeys, and kitty.
    b"\x1b[27;5;99~\x1b[27;2;83~\x1b[27;2;9~": ["ctrl+c", "S", "shift+tab"],
    b"\x1b[27u\x1b[99;5u\x1b[115;2;83u\x1b[113;;113u": ["escape", "ctrl+c", "S", "q"],
    b"\x1b[115:83;2:1;83u\x1b[106;1:2u": ["S", "j"],
    b"\x1b[113;1:3u\x1b[1;1:3A": [],
    b"\x1b[1114112u\x1b[1;;99999999999999999999u\x1b[27;2;1114112~\x1b[113~": [],
    # The mouse: SGR, urxvt, X10 and UTF-8.
    b"\x1b[<0;10;5M\x1b[<0;10;5m": CLICK,
    b"\x1b[32;10;5M\x1b[35;10;5M": CLICK,
    b"\x1b[M *%\x1b[M#*%": CLICK,
    b"\x1b[M qq\x1b[M \xe9m\x1b[M \x9b\xe9": ["MouseDown 80,80", "MouseDown 200,76", "MouseDown 122,200"],
    b"\x1b[M " + chr(332).encode() + b"q": ["MouseDown 299,80"],
    b"\x1b[<65;1;1M\x1b[M`!!": ["MouseScrollDown 0,0", "MouseScrollUp 0,0"],
    b"\x1b[<0;-3;5M\x1b[<0;0;0M\x1b[M \x00q\x1b[<35;2;2M\x1b[<128;2;2M\x1b[<0;" + b"9" * 400 + b";1M": [],
    # Pastes.
    b"\x1b[200~q\x03\x1b[A\xe9\tb\r\nc\x1b[201~j": ["paste q\ufffd b\nc", "j"],
    b"\x1b[200~a\x1b[3;1Rb\x1b[201~": ["cursor", "paste ab"],
    b"\x1b[200~never ends": ["paste never ends"],
    b"\x1b[200~a\x03": ["paste a", "ctrl+c"],
    b"\x1b[200~a\x1b[99;5u": ["paste a", "ctrl+c"],
    b"\x1b[201~": [],
    # Replies, whole and cut short.
    b"\x1b[12;40R\x9b1;2R": ["cursor", "cursor"],
    b"\x1b\x1b[12;40R": ["escape", "cursor"],
    b"\x1b[<0;1\x1b[B\x1b]11;q\x03\x1b[M q": ["down", "ctrl+c"],
    **{reply + b"j": ["j"] for reply in REPLIES},
}


def meaning(*reads, pause_s=0, encoding="utf-8"):
    parser, messages = InputParser(encoding), []
    for index, data in enumerate(reads):
        messages += parser.feed(data, index * pause_s) + parser.expire((index + 1) * pause_s)
    messages += parser.expire(len(reads) * pause_s + 60)
    return [word for message in messages for word in describe(message)]


def describe(message):
    match message:
        case TypedText():
            return message.text
        case events.Key():
            return [message.key]
        case events.Paste():
            return [f"paste {message.text}"]
        case events.CursorPosition():
            return ["cursor"]
    return [f"{type(message).__name__} {message.x},{message.y}"]


@pytest.mark.parametrize("sent", MEANINGS, ids=lambda sent: repr(sent)[:40])
def test_it_means_the_same_however_it_is_split_across_reads(sent):
    assert meaning(sent) == MEANINGS[sent]
    assert meaning(*(bytes([byte]) for byte in sent)) == MEANINGS[sent]
    for cut in range(1, len(sent)):
        assert meaning(sent[:cut], sent[cut:]) == MEANINGS[sent], cut


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (b"\x1b[<0;10;5M", CLICK[:1]),
        (b"\x1b[M qq", ["MouseDown 80,80"]),
        (b"\x1b[3;1R", ["cursor"]),
        (b"\x1bP>|q\x1b\\", []),
    ],
)
def test_a_report_is_no_keys_even_if_the_link_stalls_in_the_middle_of_it(sent, expected):
    assert meaning(sent[:1], sent[1:], pause_s=10) == ["escape", *expected]
    for cut in range(2, len(sent)):
        assert meaning(sent[:cut], sent[cut:], pause_s=10) == expected, cut


def test_a_paste_that_stalls_is_still_a_paste():
    assert meaning(b"\x1b[200~a", b"q\x1b[201~", pause_s=10) == ["paste a", "paste q"]


@pytest.mark.parametrize("begun", [b"\x1b[", b"\x1b[<0;1", b"\x1b[M", b"\x1bO", b"\x1b]", b"\x1bPq", b"\x1b[200~"])
def test_keys_work_again_after_something_that_never_ends(begun):
    assert meaning(begun, b"q", pause_s=2)[-1:] == ["q"]


def test_text_is_in_the_locales_encoding():
    assert meaning(b"caf\xe9\x1b[M \xe9q", encoding="latin-1") == [*"café", "MouseDown 200,80"]


def test_a_huge_paste_is_cut_and_a_huge_reply_is_ignored():
    huge = [b"q" * 4096] * 250
    assert meaning(b"\x1b[200~", *huge, b"\x1b[201~j") == ["paste " + "q" * MAX_PASTE_CHARS, "j"]
    assert meaning(b"\x1b]52;c;", *huge, b"\x1b", b"\\j") == ["j"]
    assert meaning(b"\x1b[", *[b"1" * 4096] * 250, b"uj") == ["j"]


PIECES = [*b"\x1b \x1b[ \x1b[< \x1b[M \x1b[27; \x1b[200~ \x1b[201~ \x1bO \x1b] ; : u ~ M R 0 1 55296 \x9b".split()]


@given(st.lists(st.lists(st.sampled_from(PIECES) | st.binary(max_size=3)).map(b"".join)), st.sampled_from([0, 5]))
def test_no_bytes_raise_or_keep_a_later_key_from_working(reads, pause_s):
    parser = InputParser("utf-8")
    for index, data in enumerate(reads):
        for message in parser.feed(data, index * pause_s) + parser.expire((index + 1) * pause_s):
            assert getattr(message, "text", "").replace("\n", "").isprintable()
    parser.expire(1e6)
    assert [describe(message) for message in parser.feed(b"j", 1e6)] == ["j"]
