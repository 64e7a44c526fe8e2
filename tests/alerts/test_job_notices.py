from jobtop.alerts.job_notices import OUTCOME_WAIT_S, JobNotices
from jobtop.model.fleet import Fleet
from tests.events import feed, job, link, synced


def told_of(*job_ids):
    """Return the notices, and a function that applies events and gives what there is to tell."""
    stream = (fleet := Fleet()).add_stream("test")
    feed(stream, *synced(*(job(job_id, state="pending") for job_id in job_ids)))
    notices, cluster = JobNotices(fleet), fleet.clusters["test"]
    for each in cluster.jobs.by_id.values():
        notices.toggle(cluster, each)

    def news(*events, now=0):
        feed(stream, *events)
        return list(notices.check(now))

    return notices, news


def test_each_start_requeue_and_end_is_told_once_and_on_fresh_data():
    notices, news = told_of("1")
    assert news(job("1", state="running"), link("down")) == []
    assert (news(link("up")), news(job("1", reason="other"))) == (["Job 1 has started"], [])
    assert news(job("1", state="pending")) == ["Job 1 was requeued"]
    assert (news(job("1", state="cancelled")), notices.is_chosen("test", "1")) == (["Job 1 was cancelled"], False)


def test_a_job_that_vanishes_is_given_time_to_get_its_outcome():
    notices, news = told_of("1", "2")
    assert (news(*synced()), notices.vanished_ids) == ([], ["1", "2"])
    assert news(job("1", state="completed"), now=2) == ["Job 1 completed"]
    assert news(job("2"), now=OUTCOME_WAIT_S) == ["Job 2 has ended, and its source does not say how"]
    assert notices.vanished_ids == []
