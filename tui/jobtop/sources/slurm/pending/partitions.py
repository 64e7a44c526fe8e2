"""The limits of partitions, and the maintenance windows that a job would run into."""

import time
from collections.abc import Mapping
from math import inf

from jobtop.protocol.events import Wait
from jobtop.sources.slurm.field_parsers import parse_duration_s, parse_int, parse_node_list
from jobtop.sources.slurm.jobs import node_count
from jobtop.sources.slurm.records import JobRecord
from jobtop.text.plurals import pluralize
from jobtop.text.units import format_age

Settings = Mapping[str, str]
"""One partition or reservation, by scontrol's names for its fields."""
_TIME_STEP_S = 300


def parse_by_name(output: str) -> dict[str, Settings]:
    """Parse what `scontrol --oneliner show` printed, by the value of each line's first field."""
    by_name: dict[str, Settings] = {}
    for line in output.splitlines():
        if "Name=" in line:
            words = (word.partition("=") for word in line.split())
            fields = {name: value for name, _, value in words}
            by_name[next(iter(fields.values()))] = fields
    return by_name


def over_partition_limit(job: JobRecord, name: str, partition: Settings) -> tuple[Wait, str] | None:
    """Return why a job does not fit a partition, if so, and the flag by which a QOS could lift that limit."""
    nodes, limit_s = node_count(job), parse_duration_s(job.time_limit)
    most_s = parse_duration_s(partition.get("MaxTime", ""))
    total, most, least = (parse_int(partition.get(field, "")) for field in ("TotalNodes", "MaxNodes", "MinNodes"))
    asked, advice = pluralize(nodes, "node"), "Ask for less, or use another partition"
    if total is not None and nodes > total:
        rule, flag = f"has {total:,}", ""
    elif most is not None and nodes > most:
        rule, flag = f"allows {most:,}", "PartitionMaxNodes"
    elif limit_s and most_s and limit_s > most_s:
        asked, rule, flag = format_age(limit_s), f"allows {format_age(most_s)}", "PartitionTimeLimit"
    elif least and nodes < least and job.reason == "PartitionNodeLimit":
        rule, flag, advice = f"requires {least:,}", "PartitionMinNodes", "Ask for more, or use another partition"
    else:
        return None
    return Wait(explanation=f"it asks for {asked}, and partition {name} {rule}", advice=advice, never_starts=True), flag


def maintenance_in_the_way(
    job: JobRecord, job_id: str, reservations: Mapping[str, Settings], partitions: Mapping[str, Settings], now: float
) -> Wait | None:
    """Explain the first maintenance window on the job's partitions that it could not end before, if there is one."""
    names = job.partition.split(",")
    nodes = {node for name in names for node in parse_node_list(partitions.get(name, {}).get("Nodes", "")) or ()}
    would_end = now + (parse_duration_s(job.time_limit) or inf)
    windows = []
    for each in reservations.values():
        start, end = parse_int(each.get("StartTime", "")) or 0, parse_int(each.get("EndTime", "")) or 0
        is_on_its_nodes = not nodes or not nodes.isdisjoint(parse_node_list(each.get("Nodes", "")) or ())
        if "MAINT" in each.get("Flags", "").split(",") and is_on_its_nodes and start < would_end and now < end:
            windows.append((start, end))
    if not windows:
        return None
    start, end = min(windows)
    if start <= now:
        return Wait(explanation=f"maintenance lasts until {format_zoned_time(end)}", advice="Wait")
    limit = "with no time limit" if would_end == inf else f"with its limit of {format_age(round(would_end - now))}"
    explanation = (
        f"it would run into maintenance; that lasts from {format_zoned_time(start)} to {format_zoned_time(end)}"
    )
    advice = f"It cannot end before then {limit}. Wait"
    if (minutes := int((start - now) // _TIME_STEP_S - 1) * _TIME_STEP_S // 60) > 0:
        advice += f", or ask for less: scontrol update job={job_id} timelimit={minutes // 60}:{minutes % 60:02}:00"
    return Wait(explanation=explanation, advice=advice)


def format_zoned_time(epoch_s: float) -> str:
    """Format a time with its zone, since the text may be read in another."""
    return time.strftime("%b %d %H:%M %Z", time.localtime(epoch_s))
