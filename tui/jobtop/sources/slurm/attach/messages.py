"""The lines that a node's sampler prints, and the gathering of them into whole samples."""

from typing import Annotated, NamedTuple

from msgspec import Meta, Struct, json

from jobtop.protocol.events import Amount, Count, Gpu, Text, TimeSpent
from jobtop.protocol.requests import UNDECODABLE

_Name = Annotated[str, Meta(min_length=1, max_length=128)]
_MAX_MESSAGES = 4000
"""How many messages of one sample are kept, which is more than a sampler sends."""


class _Message(Struct, frozen=True, kw_only=True, tag_field="type"):
    node: _Name


class SampledProcess(_Message, tag="process", frozen=True, kw_only=True):
    """One process of the job. The figures are those of a `process` event."""

    pid: Count
    parent_pid: Count
    start_clock: Amount
    """When it started, on its node's own clock. With the pid, it identifies the process."""
    age_s: Amount
    name: Text
    state: Text
    step: _Name
    rank: Count | None = None
    idle_s: Amount | None = None
    """Only of the first process of a rank."""
    cpu_percent: Amount | None = None
    time_spent: TimeSpent | None = None
    gpu_percent: Amount | None = None
    gpu_memory_bytes: Amount | None = None
    threads: Count | None = None
    page_ins: Count | None = None
    rss_bytes: Count | None = None
    rss_max_bytes: Count | None = None
    swap_bytes: Count | None = None
    read_bytes: Count | None = None
    written_bytes: Count | None = None


class _SampledGpu(_Message, tag="gpu", frozen=True, kw_only=True):
    gpu: Gpu


class _End(_Message, tag="end", frozen=True, kw_only=True):
    """The last line of a sample, with the count of those before it."""

    count: Count
    left_out: Count
    next_in_s: Amount


class SamplerFailure(_Message, tag="failure", frozen=True, kw_only=True):
    """A node's sampler has ended, or could not start."""

    reason: Text


class NodeSample(NamedTuple):
    """The job's processes and GPUs on one node."""

    node: str
    processes: list[SampledProcess]
    gpus: tuple[Gpu, ...]
    left_out: int
    """How many more processes there are."""
    next_in_s: float


_DECODER: json.Decoder[SampledProcess | _SampledGpu | _End | SamplerFailure] = json.Decoder(
    SampledProcess | _SampledGpu | _End | SamplerFailure
)


class SampleReader:
    """Sorts the lines of all the nodes, which come mixed."""

    def __init__(self) -> None:
        self._unfinished: dict[str, list[SampledProcess | _SampledGpu]] = {}

    def add_line(self, line: bytes) -> NodeSample | SamplerFailure | None:
        """Return what a line completes. Other text, such as that of a site's prolog, is skipped."""
        try:
            message = _DECODER.decode(line)
        except UNDECODABLE:
            return None
        if isinstance(message, SamplerFailure):
            return message
        if not isinstance(message, _End):
            if len(messages := self._unfinished.setdefault(message.node, [])) < _MAX_MESSAGES:
                messages.append(message)
            return None
        messages = self._unfinished.pop(message.node, [])
        if len(messages) != message.count:
            # A lost line would look like a process's end.
            return None
        processes = [each for each in messages if isinstance(each, SampledProcess)]
        gpus = tuple(each.gpu for each in messages if isinstance(each, _SampledGpu))
        return NodeSample(message.node, processes, gpus, message.left_out, message.next_in_s)
