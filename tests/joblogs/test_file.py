import os
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtop.joblogs import file
from jobtop.joblogs.file import JobLogError, open_job_log


def starts(log):
    found = [0]
    while found[-1] < log.size:
        found.append(log.row_end(found[-1]))
    return found


def texts(data):
    Path("log").write_bytes(data)
    with open_job_log("log") as log:
        return [log.text(start, end) for start, end in pairwise(starts(log))]


@given(st.lists(st.integers(0, 40), max_size=8))
def test_rows_are_the_same_read_forward_and_backward_and_are_bounded(lengths):
    data = b"\n".join(b"x" * length for length in lengths)
    Path("log").write_bytes(data)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(file, "LONGEST_ROW_BYTES", 8)
        patch.setattr(file, "_BLOCK_BYTES", 4)
        with open_job_log("log") as log:
            for start, end in pairwise(starts(log)):
                assert {log.row_start(offset) for offset in range(start, end)} == {start}
                assert b"\n" not in data[start : end - 1]
                assert end - start <= 16
                assert data[end - 1 : end] == b"\n" or end == len(data) or end - start >= 8


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"\xef\xbb\xbfone\r\n\r\ntwo\r\n", ["one", "", "two"]),
        (b" 10%|#  |\r 50%|## |\r100%|###|\ndone", ["100%|###|", "done"]),
        (b"\r1/3\r2/3\r", ["2/3"]),
        (b"1/3\b\b\b\r2/3\r   \r\x1b[0m\n", ["2/3"]),
        (b"\x1b[1;31merror\x1b[0m\tx\x1b]0;title\x07\n", ["error   x"]),
        (b"bad\xff\n", ["bad�"]),
        (b"y" * 5000, ["y" * 4096 + "…"]),
        (b"a\0b\n" + b"\0" * 50_000 + b"first\n", ["a\0b", "[50,000 NUL bytes] first"]),
        (b"\0" * 50_000 + b"\r1/3\r2/3", ["2/3"]),
        (b"before" + b"\0" * 9000 + b"after", ["before[9,000 NUL bytes] after"]),
    ],
    ids=range(10),
)
def test_a_row_is_what_a_terminal_would_leave(data, expected):
    assert texts(data) == expected


def test_only_a_regular_file_is_opened():
    os.mkfifo("pipe")
    Path("loop").symlink_to("loop")
    cases = {
        "pipe": "Not a regular",
        ".": "Not a regular",
        "gone": "No such file",
        "loop": "links",
        "a\0": "not a path",
    }
    for path, message in cases.items():
        with pytest.raises(JobLogError, match=message), open_job_log(path):
            pass
