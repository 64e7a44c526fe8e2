"""Reports itself in each way that this release's manual gives, and exits with 3."""

import asyncio
import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from jobtop import report


@report.exchange("db.query")
def fetch(row):
    return row * 2


@report.work_item()
async def upload():
    async with report.exchange(name="upload"):
        await asyncio.sleep(0.3)


with report.phase("load"):
    for row in range(3):
        with report.work_item():
            fetch(row)
    with suppress(KeyError), report.work_item(), report.exchange("lookup"):
        raise KeyError

with report.phase(name="solve"):
    asyncio.run(upload())

if path := os.environ.get("JOBTOP_EVENTS"):
    with Path(path).open("a") as events:
        events.write(json.dumps({"type": "exchange", "name": "download", "elapsed_s": 1.5}) + "\n")
sys.exit(3)
