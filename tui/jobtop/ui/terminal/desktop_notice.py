"""The control sequences that ring the bell and ask the terminal for a desktop notice."""

from collections.abc import Mapping

from jobtop.text.sanitize import sanitize

_BELL = "\a"
_TITLE = "jobtop"
_MAX_CHARS = 200
_OSC_777_TERMINALS = ("rxvt", "foot")


def desktop_notice(text: str, environ: Mapping[str, str]) -> str:
    """Return what to write to the terminal for a notice. Only TERM is sure to have come through SSH.

    One kind of notice is sent, since some terminals know both and would show two. Others ignore it, and still ring.
    """
    term = environ.get("TERM", "")
    # A semicolon would end the text in some terminals.
    body = sanitize(text[:_MAX_CHARS]).replace(";", ",")
    if term == "linux":
        return _BELL  # The console would print the sequence.
    is_777 = term.startswith(_OSC_777_TERMINALS) or "VTE_VERSION" in environ
    notice = f"\x1b]777;notify;{_TITLE};{body}\a" if is_777 else f"\x1b]9;{_TITLE}: {body}\a"
    if "TMUX" not in environ and ("STY" in environ or term.startswith("screen.")):
        notice = f"\x1bP{notice}\x1b\\"
    elif "TMUX" in environ or term.startswith(("tmux", "screen")):
        notice = "\x1bPtmux;" + notice.replace("\x1b", "\x1b\x1b") + "\x1b\\"
    return _BELL + notice
