from jobtop.model.fleet import Fleet
from jobtop.model.relay_encoder import RelayEncoder
from jobtop.protocol.framing import encode_frames, parse_frame
from tests.events import WALL, feed, fold, link, node


def test_whoever_follows_a_suspended_jobtop_has_the_same_gap():
    fleet, encoded = Fleet(), []
    stream, encoder = fleet.add_stream("test"), RelayEncoder(fleet, "epoch")
    stream.listener = lambda *applied: encoded.append(encoder.encode(*applied))
    feed(stream, node("a", "busy", 0), link("forbidden", scope=["jobs"]))
    stream.tick(WALL + 10)
    stream.skip_suspended_time(WALL + 40)
    follower = fold(*(each for frame in encode_frames(encoded) for each in parse_frame(frame, 1).items))
    for cluster in (fleet.clusters["test"], follower.clusters["test"]):
        assert (cluster.activity.total.busy, cluster.activity.total.unseen) == (10, 30)
        assert [each.state for each in cluster.links.values()] == ["up", "forbidden", "up"]
