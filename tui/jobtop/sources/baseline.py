"""Reads `--baseline`: any file that holds phases or exchanges."""

import time
from pathlib import Path

from jobtop.errors import SourceError
from jobtop.model.exchanges.log import DEFAULT_KEEP
from jobtop.model.exchanges.slow_thresholds import SlowRules
from jobtop.model.fleet import Baseline, Fleet
from jobtop.model.stream import NewerProtocol, Rejection
from jobtop.sources.base import SourceOptions
from jobtop.sources.open_file import open_file


def read_baseline(
    path: Path, keep: int = DEFAULT_KEEP, slow_rules: SlowRules | None = None
) -> tuple[Baseline, list[Rejection]]:
    """Return the baseline in a file, and the events in it that were rejected. Raise `SourceError` if it is empty."""
    fleet = Fleet(keep, slow_rules)
    stream = fleet.add_stream("baseline", is_live=False)
    try:
        for batch in open_file(str(path.absolute()), SourceOptions()).batches():
            stream.apply_batch(batch, time.time())
    except NewerProtocol as error:
        raise SourceError(str(error)) from None
    baseline, rejections = Baseline(fleet), list(stream.rejections.values())
    if not baseline.has_phases and not fleet.log.rows:
        cause = f" ({rejections[0]})" if rejections else ""
        raise SourceError(f"holds no phases or exchanges{cause}; give a profile, or the events of an earlier run")
    return baseline, rejections
