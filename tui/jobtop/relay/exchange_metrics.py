"""Counts the exchanges that end, for Prometheus's histograms and counters."""

import re
from bisect import bisect_left
from collections import Counter
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric

from jobtop.live.listing import LiveListing
from jobtop.model.cluster import Cluster
from jobtop.model.exchanges.rows import ExchangeRow
from jobtop.relay.metric_families import OTHER, label_value
from jobtop.timing.steps import Steps, in_slices

MAX_NAMES = 30
"""The most names of one source with a label of their own. Counters must not move, so later ones are `OTHER`."""
BUCKETS_S = (0.001, 0.01, 0.05, 0.25, 1, 2.5, 10, 60, 600, 3600)
_WORD = re.compile(r"[\w+/.-]+")
_LONG_NUMBER = re.compile(r"[0-9]{4}")


class _Counts:
    """The running counts of one source's exchanges of one name."""

    def __init__(self) -> None:
        self.by_status = Counter(dict.fromkeys(("ok", "error", "lost"), 0))
        self.by_bucket = [0] * (len(BUCKETS_S) + 1)
        self.elapsed_s = 0.0
        self.slow = 0

    def add(self, row: ExchangeRow) -> None:
        self.by_status[row.status] += 1
        self.slow += row.slow
        if row.elapsed_s is not None:
            self.by_bucket[bisect_left(BUCKETS_S, row.elapsed_s)] += 1
            self.elapsed_s += row.elapsed_s


class ExchangeCounters:
    """Adds up the exchanges that a live listing gives, which gives each ended one once."""

    def __init__(self) -> None:
        self._counts: dict[str, dict[str, _Counts]] = {}
        """The counts by source, and then by name."""
        self._counted_rows: object = None

    def count(self, live: LiveListing[ExchangeRow]) -> Steps[list[Metric]]:
        """Add the exchanges of the listing's last update, and return the metrics."""
        new_rows = () if live.rows is self._counted_rows else live.rows
        self._counted_rows = live.rows
        for rows in in_slices(new_rows):
            for row in rows:
                if row.status != "open":
                    self._counts_for(live.fleet.clusters[row.source], row).add(row)
            yield
        return self._metrics(live)

    def _counts_for(self, cluster: Cluster, row: ExchangeRow) -> _Counts:
        by_name = self._counts.setdefault(cluster.name, {})
        name = row.name or ""
        if name not in by_name:
            name = label_value(name)
        if name not in by_name:
            name = OTHER if len(by_name) >= MAX_NAMES or _may_name_job(name, row, cluster) else name
            by_name.setdefault(name, _Counts())
        return by_name[name]

    def _metrics(self, live: LiveListing[ExchangeRow]) -> list[Metric]:
        labels = ["source", "name"]
        durations = HistogramMetricFamily("jobtop_exchange_duration_seconds", "How long exchanges took.", labels=labels)
        ended = CounterMetricFamily("jobtop_exchanges", "Exchanges that have ended.", labels=[*labels, "status"])
        slow = CounterMetricFamily("jobtop_slow_exchanges", "Exchanges that were slow when they ended.", labels=labels)
        bounds = [*(str(float(bound)) for bound in BUCKETS_S), "+Inf"]
        for source, by_name in self._counts.items():
            for name, counts in by_name.items():
                values = [label_value(source), name]
                buckets = list(zip(bounds, accumulate(counts.by_bucket), strict=True))
                durations.add_metric(values, buckets, counts.elapsed_s)
                slow.add_metric(values, counts.slow)
                for status, count in counts.by_status.items():
                    ended.add_metric([*values, status], count)
        missed = CounterMetricFamily("jobtop_uncounted_exchanges", "Exchanges that left the log before being counted.")
        missed.add_metric([], live.listing.unread_count)
        return [durations, ended, slow, missed]


def _may_name_job(name: str, row: ExchangeRow, cluster: Cluster) -> bool:
    """Return whether an exchange's name seems to hold a job's id, as `GET /jobs/4182` does."""
    words = [part for word in _WORD.findall(name) for part in (word, *re.split(r"[/.-]", word))]
    return _LONG_NUMBER.search(name) is not None or any(word == row.job or word in cluster.jobs.by_id for word in words)
