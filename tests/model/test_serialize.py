from jobtop.model.serialize import source_event_of
from jobtop.protocol.framing import encode_frames, parse_frame
from tests.events import event, fold
from tests.model.jobs.test_reports import initial_events


def wording(fleet):
    [cluster] = fleet.clusters.values()
    return cluster.state_names, cluster.leads_with


def test_a_sources_own_wording_is_kept_and_passed_on():
    assert wording(fold(event("source"))) == ({}, "nodes")
    fleet = fold(event("source", state_names={"to_be_removed": "draining"}, leads_with="Allocation"), event("source"))
    assert wording(fleet) == ({"to_be_removed": "draining"}, "allocation")
    [frame] = encode_frames([source_event_of(fleet.clusters["test"], "epoch")])
    assert wording(fold(*parse_frame(frame, 1).items)) == wording(fleet)


def test_a_viewer_forgets_what_a_restarted_relays_source_no_longer_says_of_itself():
    narrow = event("source", only_user="ann", only_queue="ml", system="kubernetes", context="lab", attached=["1"])
    viewer = fold(*initial_events(fold(narrow), "first"), *initial_events(fold(event("source")), "second"))
    [cluster] = viewer.clusters.values()
    assert (cluster.only_user, cluster.only_queue, cluster.context, cluster.attached) == (None, None, None, ())
