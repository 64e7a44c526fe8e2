from jobtop.model.usage import Sample
from jobtop.views.base.columns import Entry
from jobtop.views.job_usage import usage_over_time
from tests.events import T0, fold, job, process


def usage_after(*events):
    cluster = fold(job("1", 0, state="running"), *events).clusters["test"]
    return usage_over_time(Entry(cluster, cluster.jobs.by_id["1"]))


def test_there_is_nothing_to_chart_without_figures():
    assert usage_after(job("1", cpus=4), process("1", "a", state="running")) is None


def test_what_a_job_asked_for_is_its_own_figure_or_else_the_sum_of_its_running_processes():
    asking = {"cpus": 1, "cpus_limit": 2, "memory_request_bytes": 10, "rss_bytes": 5}
    pods = [process("1", "a", **asking, memory_limit_bytes=20), process("1", "b", **asking)]
    usage = usage_after(*pods, process("1", "waiting", cpus=1))
    assert (usage.cores, usage.memory_bytes) == ((2, 4), (20, None))
    usage = usage_after(*pods, job("1", cpus=8, memory_request_bytes=50, memory_limit_bytes=60))
    assert (usage.cores, usage.memory_bytes) == ((8, 4), (50, 60))


def test_a_finished_job_asked_for_the_most_that_ran_at_once_and_ends_when_it_did():
    usage = usage_after(
        process("1", "a", 0, cpus=2, cpu_percent=100, run_started=T0),
        process("1", "a", 10, run_ended=T0 + 10),
        process("1", "b", 10, cpus=3, cpu_percent=200, run_started=T0 + 10),
        job("1", 50, state="completed", ended=T0 + 20),
    )
    assert (usage.cores.asked, usage.ended) == (3, T0 + 20)


def test_a_column_has_the_mean_cpu_and_the_peak_memory_and_is_empty_before_the_first_sample():
    usage = usage_after(
        process("1", "a", 10, cpu_percent=100, rss_bytes=9), process("1", "a", 15, cpu_percent=300, rss_bytes=1)
    )
    assert usage.between([T0, T0 + 10, T0 + 20, T0 + 30]) == [
        Sample(T0),
        Sample(T0 + 10, 200, 9),
        Sample(T0 + 20, 300, 1),
    ]
