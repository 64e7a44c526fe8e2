from jobtop.query.terms import Query
from jobtop.views.base.filters import selection_for
from jobtop.views.failure_groups import FAILURES
from tests.events import event, fold, job, rows, values


def task(number, **fields):
    return job(f"7_{number}", **{"parent": "7", "state": "failed", "exit": "1", "nodes": ["n1"]} | fields)


def sweep(*tasks):
    return fold(event("source", system="slurm"), job("7", state="failed", work_total=20), *tasks)


def test_tasks_are_grouped_by_cause_and_error_whatever_its_numbers_and_a_failed_node_has_its_own():
    memory = [task(n, last_error=f"out of memory: tried {n}.5 MiB", nodes=[f"n{n % 2}"]) for n in (3, 7, 12, 13)]
    lost = [task(n, cause="NODE_FAIL", node_failed=True, nodes=[f"n{n // 2}"], exit=None) for n in (4, 5, 6)]
    fleet = sweep(*memory, *lost, task(8, last_error="KeyError: 'lr'"), task(9, state="completed", exit="0"))
    assert [(row["count"], row["cause"], row["nodes"], row["options"]) for row in rows(fleet, "failures")] == [
        (4, "exit 1", ("n0", "n1"), "--array=3,7,12-13"),
        (2, "NODE_FAIL", ("n2",), "--array=4-5"),
        (1, "NODE_FAIL", ("n3",), "--array=6"),
        (1, "exit 1", ("n1",), "--array=8"),
    ]
    assert values(fleet, "findings", "finding") == [
        '5 of 20 tasks failed with exit 1, 4 of them with errors like "out of memory: tried 3.5 MiB"; 3 NODE_FAIL'
    ]


def test_tasks_whose_logs_were_not_read_are_apart_and_counted():
    fleet = sweep(task(1, last_error=""), task(2), task(3), task(4, cause="TIMEOUT", exceeded="time"))
    assert values(fleet, "failures", "options") == ["--array=2-3", "--array=1", "--array=4"]
    groups = list(FAILURES.rows(selection_for(fleet, Query())))
    assert list(FAILURES.notes(fleet, groups)) == ["no log was read for 2 tasks"]


def test_another_system_has_groups_and_no_option():
    assert values(fold(job("7"), task(1)), "failures", "options") == [None]


def test_an_error_line_is_an_example_for_people_only_where_the_lines_differ():
    for other, text, quote in (("0.1", "lr=0.1", '"lr=0.1"'), ("1e-07", 'like "lr=0.1"', 'errors like "lr=0.1"')):
        fleet = sweep(task(1, last_error="lr=0.1"), task(2, last_error=f"lr={other}"))
        [group] = FAILURES.rows(selection_for(fleet, Query()))
        assert (FAILURES.column("error").text(group), FAILURES.column("error").value(group)) == (text, "lr=0.1")
        assert values(fleet, "findings", "finding") == [f"2 of 20 tasks failed with exit 1, {quote}"]
