"""Lets a Python program report its phases, exchanges and work. docs/reference/reporting.md is the manual.

These three functions are public; the modules beside them are not. Each returns a context manager, for `with` or
`async with`, that is also a decorator. Without `jobtop run` or JOBTOP_TO they do nothing.

A span that ends waits in `span_buffers` until `reporter` sends it to the `Sink` that `destination` chose:

- Under `jobtop run`, `append_sinks` writes it to the file in JOBTOP_EVENTS, which the runner reads.
- With JOBTOP_TO, it waits in `uplink_backlog` until `uplink` has sent it to the relay.
- A worker of such a program appends it to the `worker_spool`, which the program reads and sends on.
"""

from jobtop.report import reporter as _reporter
from jobtop.report.spans import Span

__all__ = ["exchange", "phase", "work_item"]


def phase(name: str) -> Span:
    """Mark a stage of the program, and measure what it uses."""
    return Span("phase", name)


def exchange(name: str) -> Span:
    """Time a wait for something else. An exception marks it as an error, and propagates."""
    return Span("exchange", name)


def work_item() -> Span:
    """Count and time one unit of work. An exception counts it as an error, and propagates."""
    return Span("work_item", "")


_reporter.start()
