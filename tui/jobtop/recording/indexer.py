"""Keeps the index of a recording that is being written, so that even its first reader opens it at once."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import aclosing
from pathlib import Path

from jobtop.timing.forked_work import output_of_child

_logger = logging.getLogger(__name__)


class Indexer:
    """Extends the index in a child process whenever it is asked to. The child reads the files as any reader would."""

    def __init__(self, path: Path) -> None:
        self.has_caught_up = asyncio.Event()
        """An event that is clear while the first child runs, which may have a whole earlier recording to read."""
        self.has_caught_up.set()
        self._path = path
        self._is_wanted = False
        self._task: asyncio.Task[None] | None = None

    @property
    def has_started(self) -> bool:
        """Whether it has ever been asked."""
        return self._task is not None

    def request(self) -> None:
        """Have all that is in the files by now indexed."""
        self._is_wanted = True
        if self._task is None:
            self.has_caught_up.clear()
        if self._task is None or self._task.done() or self._task.cancelling():
            self._task = asyncio.create_task(self._run())

    async def wait(self) -> None:
        """Return once all that has been asked for is done."""
        if self._task is not None:
            await self._task

    def stop(self) -> None:
        """End the child. What it has indexed stays."""
        if self._task is not None:
            self._task.cancel()

    async def _run(self) -> None:
        while self._is_wanted:
            self._is_wanted = False
            try:
                async with aclosing(output_of_child(self._extend_index, block_bytes=1)) as output:
                    await anext(output, None)
            except OSError as error:
                _logger.info("could not index %s: %s", self._path, error)
            self.has_caught_up.set()

    def _extend_index(self) -> Iterable[bytes]:
        from jobtop.history.index.reading import read_recording

        read_recording(self._path)
        return ()
