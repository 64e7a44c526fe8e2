"""Reads and writes phase profiles in the shape of DCWoRMS's SoftwareProfile.

Only the names of its fields are established. A figure goes into one of our own fields, which have units, only when the
profile says that it is in that unit.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from jobtop.errors import SourceError
from jobtop.protocol.events import Job, Phase
from jobtop.protocol.framing import Batch, RawEvent, Unreadable, to_raw
from jobtop.protocol.validation import RejectedEvent, validate_events
from jobtop.sources.files.base import FileSource
from jobtop.sources.files.blocks import read_json_object


class _Figure(NamedTuple):
    """The field of `Phase` that a profile's figure goes into, and the unit that it must be in."""

    field: str
    unit: str
    is_unit_assumed: bool = False


_FIGURES = {
    "Duration": _Figure("duration_s", "s", is_unit_assumed=True),
    "RefCores": _Figure("ref_cores", "count", is_unit_assumed=True),
    "RefFreq": _Figure("ref_mhz", "MHz"),
    "PM_Threads": _Figure("threads", "count", is_unit_assumed=True),
    "PM_Power": _Figure("power_w", "W"),
    "PM_CPU_Usage": _Figure("cpu_percent", "percent of one core"),
    "PM_Memory_RSS": _Figure("rss_bytes", "bytes"),
    "PM_Memory_Usage": _Figure("memory_percent", "percent"),
    "PM_Disk_IO": _Figure("disk_bytes_per_s", "bytes/s"),
    "PM_Download": _Figure("download_bytes_per_s", "bytes/s"),
    "PM_Upload": _Figure("upload_bytes_per_s", "bytes/s"),
}
_LABELS = {"id": "id", "name": "name", "process": "process", "started": "started", "RefNode": "ref_node"}
"""A phase's keys that are not figures, and their fields. All but RefNode are our additions."""
_SPELLINGS = {key.lower(): key for key in (*_FIGURES, *_LABELS, "metrics", "taskId", "jobId", "phases", "units")}


class ProfileSource(FileSource):
    """A file that holds one profile, shown as one job with its phases."""

    def translate(self, blocks: Iterator[bytes]) -> Iterator[Batch]:
        try:
            yield from read_profile(read_json_object(blocks), Path(self.address).stem if self._path else "profile")
        except ValueError as error:
            raise SourceError(f"cannot read the profile: {error}") from None


def read_profile(document: Mapping[str, Any], default_name: str) -> Iterator[Batch]:
    """Yield a profile's job and phases. A bad figure is rejected alone; an unusable profile raises ValueError."""
    profile = _normalize_keys(document)
    phases, units = profile.get("phases"), profile.get("units") or {}
    if not isinstance(phases, list | None) or not isinstance(units, dict):
        raise ValueError("expected phases to be a list, and units an object")
    name = profile.get("taskId")
    job_id: Any = next(each for each in (profile.get("jobId"), name, default_name) if each not in (None, ""))
    stated = {key: str(unit).strip().lower() for key, unit in _normalize_keys(units).items()}
    fields = {
        key: figure.field
        for key, figure in _FIGURES.items()
        if (stated[key] == figure.unit.lower() if key in stated else figure.is_unit_assumed)
    }
    items: list[object] = []
    positions: list[int] = []
    for number, phase in enumerate(phases or (), 1):
        found = _phase_events(phase, to_raw(Phase(job=job_id, id=str(number))), _LABELS | fields)
        items += found
        positions += [number] * len(found)
    yield Batch.of([Job(id=job_id, name=name)], "profile")
    yield Batch(items, "phase", positions)


def _normalize_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    """Give known keys their usual letter case. Raise ValueError if two then collide."""
    normalized = {_SPELLINGS.get(key.strip().lower(), key): value for key, value in values.items()}
    if len(normalized) < len(values):
        raise ValueError(f"{next(key for key in values if key not in normalized)} is given twice, in different case")
    return normalized


def _phase_events(phase: object, base: RawEvent, fields: Mapping[str, str]) -> list[object]:
    """Return one phase's event, then an `Unreadable` for each value that had to be left out of it.

    The event is plain data because its field names and values come from the file, and are yet to be validated.
    """
    if not isinstance(phase, dict):
        return [Unreadable("expected an object")]
    try:
        values = _normalize_keys(phase)
    except ValueError as error:
        return [Unreadable(str(error))]
    known: RawEvent = {}
    metrics: RawEvent = {}
    problems: list[object] = []
    for key, value in values.items():
        if key == "metrics" and isinstance(value, dict):
            metrics |= value
        elif value not in (None, ""):
            value = value if key in _LABELS else _number(value)
            target = known if key in fields else metrics
            target[key] = value
    updates = [(key, {fields[key]: value}) for key, value in known.items()]
    updates += [(key, {"metrics": {key: value}}) for key, value in metrics.items()]
    for (key, _), checked in zip(updates, validate_events([base | update for _, update in updates]), strict=True):
        if isinstance(checked, RejectedEvent):
            if key in _LABELS:
                cause = checked.cause.partition(": ")[2]
            else:
                cause = "expected a number such as 1.5" + (", not negative" if key in fields else "")
            problems.append(Unreadable(f"{key[:60]}: {cause}"))
            target = known if key in known else metrics
            target.pop(key, None)
    return [base | {fields[key]: value for key, value in known.items()} | {"metrics": metrics or None}, *problems]


def _number(value: object) -> object:
    """Read a number that was typed in quotes."""
    if isinstance(value, str):
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(value)
    return value


def build_profile(job: Job, phases: Sequence[Phase]) -> dict[str, Any]:
    """Return a profile that reads back as the same phases."""
    # A figure that came from a profile without its unit goes back as it came, unless one of ours needs the name.
    unknown = {
        key
        for key, figure in _FIGURES.items()
        if not figure.is_unit_assumed
        and any((phase.metrics or {}).get(key) is not None for phase in phases)
        and all(getattr(phase, figure.field) is None for phase in phases)
    }
    figures = {key: figure for key, figure in _FIGURES.items() if key not in unknown}
    fields = _LABELS | {key: figure.field for key, figure in figures.items()}
    return {
        "taskId": job.name or job.id,
        "jobId": job.id,
        "units": {key: figure.unit for key, figure in figures.items()},
        "phases": [_phase_entry(phase, fields, unknown) for phase in phases],
    }


def _phase_entry(phase: Phase, fields: Mapping[str, str], unknown: set[str]) -> dict[str, Any]:
    metrics = dict(phase.metrics or {})
    values = {key: getattr(phase, field) for key, field in fields.items()}
    values |= {key: metrics.pop(key) for key in list(metrics) if key in unknown and metrics[key] is not None}
    return {key: value for key, value in (values | {"metrics": metrics or None}).items() if value is not None}
