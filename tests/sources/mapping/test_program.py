"""Loading a map from a file as people save it."""

from pathlib import Path

import pytest

from jobtop.sources.mapping.program import MAX_PROGRAM_BYTES, load_map
from tests.servers import jobtop


def test_a_bom_and_crlf_make_no_difference():
    Path("a.jq").write_bytes(b"\xef\xbb\xbf# note\r\n\r\n{id}\r\n")
    assert load_map("a.jq").text == "# note\n\n{id}\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b".a |\n  {b: }\n", "a.jq: line 2, column 7: syntax error"),
        (b"\n\n   nosuch(1)", "a.jq: line 3, column 4: nosuch/1 is not defined"),
        (b"# only a comment\n", "a.jq: Top-level program not given"),
        ("{id}".encode("utf-16"), "a.jq is not UTF-8"),
        ("{id}".encode("utf-16-le"), "a.jq is not UTF-8"),
        pytest.param(b" " * MAX_PROGRAM_BYTES + b".", "over the limit of 1 MiB", id="large"),
    ],
)
def test_a_bad_program_is_exit_2_with_its_place(content, message):
    Path("a.jq").write_bytes(content)
    done = jobtop("export", "-", "--view", "jobs", "--map", "a.jq")
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_a_mistyped_bundled_name_suggests_the_right_one():
    with pytest.raises(ValueError, match="did you mean prefect"):
        load_map("perfect")
    assert load_map("Prefect").name == "prefect"
