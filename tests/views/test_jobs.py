from tests.events import fold, job, process, rows


def test_a_jobs_use_counts_a_step_or_the_processes_in_it_but_not_both():
    ranks = [process("1", rank, cpu_percent=100, rss_bytes=10) for rank in range(2)]
    for step, expected in (({"cpu_percent": 250, "rss_bytes": 30}, (2.5, 30)), ({"reason": "no access"}, (2, 20))):
        [row] = rows(fold(job("1", state="running"), process("1", "s", role="step", **step), *ranks), "jobs")
        assert (row["cores"], row["total_rss_bytes"]) == expected


def test_some_of_a_jobs_steps_are_not_shown_as_its_total():
    steps = [process("1", "batch", role="step", rss_bytes=10), process("1", "0", role="step")]
    assert rows(fold(job("1", state="running"), *steps), "jobs")[0]["total_rss_bytes"] is None
