"""Random but valid streams, over so few ids that events often meet."""

from random import Random

from hypothesis import strategies as st

from jobtop.protocol.events import JOB_STATES, NODE_STATES
from tests.events import T0

IDS = "abc"
SCOPES = [["nodes"], ["jobs"], ["processes"], ["jobs", "processes"]]
SLOTS = [None, 0, 3, 8]
LABELS = [
    {"tenant": "acme"},
    {"tenant": "globex", "Zone": "a", "gone": None},
    {"*": None, "try": 2},
    {"*": None},
    None,
    {f"big{number}": "x" * 1000 for number in range(3)},
    {f"long{number}": "y" * 2000 for number in range(15)},
]
STEPS_S = [0, 0, 1, 3, 12, 70, 400, -5]

# Each kind of event: its type, then the choices for its required and for its optional fields.
NODE = (
    "node",
    {"id": IDS, "state": ["busy", "free"] * 3 + [*NODE_STATES]},
    {"cpus": SLOTS, "cpus_used": SLOTS, "labels": LABELS},
)
EXCHANGE = (
    "exchange",
    {"id": IDS, "life": ["start", "start", "end", "end", "error", "lost"]},
    {"elapsed_s": [0.5, 10, 11], "job": IDS, "details": ["", "Disk full", "a\0b", "İ訓練"], "labels": LABELS},
)
ANY = [
    *[NODE, EXCHANGE] * 3,
    ("job", {"id": IDS}, {"state": JOB_STATES, "user": [None, "ann"], "labels": LABELS}),
    ("process", {"job": IDS, "id": IDS}, {"run_started": [T0], "run_ended": [None, T0 + 5], "labels": LABELS}),
    ("node", {"id": IDS, "removed": [True]}, {}),
    ("job", {"id": IDS, "removed": [True]}, {}),
    *[("sync", {"stage": ["begin", "end"]}, {"scope": SCOPES})] * 2,
    ("source", {"link": ["up", "up", "down", "forbidden"]}, {"scope": SCOPES}),
]


def streams(kinds=ANY, min_size=20, max_size=60):
    """Each event has a whole-second ts, which mostly moves on and is sometimes late.

    Hypothesis draws one seed for each event, which is far quicker than drawing each field and still shrinks.
    """

    def build(seeds):
        ts, stream = T0, []
        for random in map(Random, seeds):
            kind, required, optional = random.choice(kinds)
            fields = required | {name: choices for name, choices in optional.items() if random.random() < 0.5}
            ts += random.choice(STEPS_S)
            stream.append({"type": kind, "ts": ts, **{name: random.choice(each) for name, each in fields.items()}})
        return stream

    return st.lists(st.integers(0, 2**32), min_size=min_size, max_size=max_size).map(build)
