import pytest

from jobtop.joblogs.error_line import last_error_line


@pytest.mark.parametrize(
    ("log", "line"),
    [
        ("epoch 1\nepoch 2", None),
        (
            'Traceback:\n  File "error.py", line 3\n    raise Error\nValueError: bad  lr\ncleaning up',
            "ValueError: bad lr",
        ),
        ("KeyError: 3\nsrun: error: n01: tasks 0-1: Exited with exit code 1", "KeyError: 3"),
        ("sh: 1: trian: not found\nslurmstepd-n01: error: *** JOB 4 ON n01 CANCELLED ***", "sh: 1: trian: not found"),
        ("Error in f(): no x\nExecution halted", "Error in f(): no x"),
        ("OSError: cannot reach postgres://ann:s3cret@db/x", "OSError: cannot reach postgres://(not shown)@db/x"),
    ],
)
def test_the_line_that_says_why(log, line):
    assert last_error_line(log.splitlines()) == line
