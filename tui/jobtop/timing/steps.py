"""Long work written as a generator that yields between short steps, so that its caller can handle keys in between."""

from collections.abc import Generator, Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
Steps = Generator[None, None, T]
"""Work that returns a `T` after its last step."""
STEP_ROWS = 1024


def run_steps(steps: Steps[T]) -> T:
    """Run all the steps at once, and return the result."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: T = end.value
            return result


def in_slices(items: Iterable[T]) -> Iterator[list[T]]:
    """Yield the items in lists of `STEP_ROWS`, which is about as many as one step should handle."""
    remaining = iter(items)
    while some := list(islice(remaining, STEP_ROWS)):
        yield some
