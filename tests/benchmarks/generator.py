"""A producer in a process of its own. It prints its port, then obeys commands on standard input.

Events are encoded beforehand and only stamped as they go, so that it costs little beside what it feeds.
"""

import asyncio
import sys
import time
from itertools import count, cycle
from random import Random

import orjson
from websockets.asyncio.server import serve

NAMES = ("WorkItem", "ProcessState", "Heartbeat", "NodeInventory", "WriteResult")
_TS, _SERIAL = 1111111111.125, "@@@@@@@"


def job_event(number, state="running"):
    return {
        "type": "job",
        "id": str(1_000_000 + number),
        "name": f"experiment-{number % 977}",
        "user": f"user{number % 200}",
        "queue": "batch",
        "state": state,
        "started": int(time.time()) - 7200 - number % 3600,
        "cpus": 16,
    }


def cluster_events(nodes, jobs):
    yield from ({"type": "node", "id": f"n{n:05}", "state": "busy", "cpus": 64, "cpus_used": 48} for n in range(nodes))
    yield from map(job_event, range(jobs))


def stream_events(random, how_many, nodes, jobs, ts=_TS, serial=_SERIAL):
    """Nine exchanges to one node change. Of the exchanges, one in 200 is slow and one in 500 fails."""
    for index in range(how_many):
        node = f"n{random.randrange(nodes):05}"
        if index % 10 == 9:
            state = random.choices(("busy", "free"), (4, 1))[0]
            yield {"type": "node", "ts": ts, "id": node, "state": state, "cpus_used": random.randrange(65)}
            continue
        yield {
            "type": "exchange",
            "ts": ts,
            "id": f"{serial}-{index}",
            "life": "error" if random.random() < 0.002 else "end",
            "name": random.choice(NAMES),
            "direction": random.choice(("send", "receive")),
            "job": str(1_000_000 + random.randrange(jobs)),
            "node": node,
            "elapsed_s": round(random.expovariate(20) + 12 * (random.random() < 0.005), 4),
            "details": f"threads:{random.randrange(64)} completed:{random.randrange(10**6)}",
        }


class LoadGenerator:
    def __init__(self, nodes, jobs):
        self.size = (nodes, jobs)
        self.client = None
        self.pacer = None
        self.exchanges = 0
        self.serials = count()
        self.new_ids = count(max(nodes, jobs))

    async def greet(self, connection):
        events = [{"type": "source", "ts": time.time(), "name": "bench"}, *cluster_events(*self.size)]
        for start in range(0, len(events), 500):
            await connection.send(orjson.dumps(events[start : start + 500]))
        self.client = connection
        await self.mark("READY")
        await connection.wait_closed()

    def frames(self, size):
        random = Random(1)
        templates = [orjson.dumps(list(stream_events(random, size, *self.size))) for _ in range(200_000 // size // 2)]
        return (
            frame.replace(b"%r" % _TS, b"%.3f" % time.time()).replace(_SERIAL.encode(), b"%07x" % next(self.serials))
            for frame in cycle(templates)
        )

    async def mark(self, word):
        await self.client.send(orjson.dumps({"type": "source", "status": word}))

    async def report(self, _):
        print(self.exchanges, flush=True)

    async def burst(self, events):
        for _, frame in zip(range(int(events) // 500), self.frames(500), strict=False):
            await self.client.send(frame)

    async def churn(self, jobs):
        """Bring new jobs that finish, and replace nodes with new ones."""
        for _ in range(int(jobs) // 100):
            numbers = [next(self.new_ids) for _ in range(100)]
            events = [job_event(number, state) for state in ("running", "completed") for number in numbers]
            events += [{"type": "node", "id": f"spot{number}", "state": "free"} for number in numbers[:10]]
            events += [{"type": "node", "id": f"spot{number - 1000}", "removed": True} for number in numbers[:10]]
            await self.client.send(orjson.dumps(events))

    async def rate(self, per_second):
        """Send steadily, in batches of 50 ms or 500 events. `inf` sends as fast as they are taken."""
        if self.pacer:
            self.pacer.cancel()
        if per_second := float(per_second):
            size = int(min(500, per_second / 20))
            self.pacer = asyncio.create_task(self._send_steadily(self.frames(size), size / per_second))

    async def _send_steadily(self, frames, period_s):
        began = time.monotonic()
        for sent, frame in enumerate(frames, 1):
            self.exchanges += frame.count(b'"exchange"')
            await self.client.send(frame)
            await asyncio.sleep(max(0, began + sent * period_s - time.monotonic()))


async def main(nodes, jobs):
    generator = LoadGenerator(int(nodes), int(jobs))
    async with serve(generator.greet, "127.0.0.1", 0, ping_interval=None) as server:
        print(server.sockets[0].getsockname()[1], flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            command, argument = line.split()
            await getattr(generator, command)(argument)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
