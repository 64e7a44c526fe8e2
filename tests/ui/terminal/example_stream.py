"""The dashboard of `stream.jsonl`, in a real pty."""


def wait_until_settled(terminal):
    """Wait until every pane is drawn in its final place. One whose rows come late moves those under it."""
    terminal.wait_for("■ file", "has been open for", "total", "index[gpu]", "3 exchanges")
    # That frame may be half drawn. The answer to a key comes in a later one, on the last line.
    terminal.type("T")
    terminal.wait_for("T goes to the time")
