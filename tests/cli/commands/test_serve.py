"""`jobtop serve` as a command. The relay itself is tested in `tests/relay/`."""

from pathlib import Path

from tests.servers import jobtop


def test_it_ends_when_no_source_holds_a_valid_event():
    Path("empty").touch()
    done = jobtop("serve", "empty", "--listen", "127.0.0.1:0", "--no-auth")
    first, *_, last = done.stderr.splitlines()
    assert first.startswith("jobtop: serving on ws://127.0.0.1:")
    assert (done.returncode, last) == (1, "jobtop: nothing to serve: no source holds a valid event")
