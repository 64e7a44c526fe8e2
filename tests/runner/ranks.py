"""A small parallel program. The rank named in its argument takes five times as long over each item."""

import os
import sys
import time

from jobtop import report

ITEMS = 6
is_slow = os.environ.get("RANK", os.environ.get("SLURM_PROCID")) in sys.argv[1:]

with report.phase("load"), report.exchange("store.get"):
    time.sleep(0.2)
with report.phase("solve"):
    for _ in range(ITEMS):
        with report.work_item():
            time.sleep(0.5 if is_slow else 0.1)
