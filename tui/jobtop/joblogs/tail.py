"""The viewer's end of a job log: turns keys into requests, and keeps the latest page."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Literal

from msgspec.structs import replace

from jobtop.protocol.requests import MAX_LOG_MOVE_ROWS, MAX_LOG_ROWS, LogPage, ReadLog, RequestError

WAIT_S = 5.0
"""How long a request waits for a quiet log to change."""
RETRY_S = 1.0
MAX_QUEUED_COMMANDS = 64


class JobLogTail:
    """Keeps `page` current for one job log, wherever it is. Its methods only queue commands, and never block.

    One request is in flight at a time, so nothing piles up in a slow link.
    """

    def __init__(
        self, ask: Callable[[ReadLog], Awaitable[LogPage]], log: ReadLog, on_answer: Callable[[bool], object]
    ) -> None:
        """Start reading the log that a request names.

        `on_answer` is called after each command, with whether it was a search. Growth shows only in `page`.
        """
        self.page: LogPage | None = None
        self.rows: list[str] = []
        """Those of `page`, all as text. They are outside text."""
        self.error: RequestError | None = None
        """Why the last request failed. `page` is then out of date."""
        self._ask = ask
        self._plain_request = log
        self._on_answer = on_answer
        self._commands: deque[ReadLog] = deque(maxlen=MAX_QUEUED_COMMANDS)
        self._is_sending_command = False
        self._due_at = time.monotonic()
        self._background: asyncio.Task[None] | None = None
        """What is done while there is no command, and gives way to one."""
        self._task = asyncio.create_task(self._run())

    @property
    def overdue_s(self) -> float:
        """How long ago the awaited reply should have come."""
        return time.monotonic() - self._due_at

    @property
    def is_interrupted(self) -> bool:
        """Whether the last request failed for a reason that says nothing of the log, such as a link that is down."""
        return self.error is not None and self.error.code in ("unavailable", "timeout", "busy")

    @property
    def search_note(self) -> str:
        """How the search went, unless a command that may change that is still unanswered."""
        return "" if self.page is None or self._is_sending_command else self.page.search_note

    def close(self) -> None:
        """Stop reading."""
        self._task.cancel()

    def resize(self, rows: int, columns: int) -> None:
        """Set how many rows a page has, and how many characters of each are needed."""
        request = replace(self._plain_request, rows=min(rows, MAX_LOG_ROWS), columns=columns)
        if request != self._plain_request:
            self._plain_request = request
            if not self._commands:
                self._queue(request)

    def move(self, rows: int) -> None:
        """Scroll down by this many rows, or up if negative. Reaching the end follows the file again."""
        queued = self._commands[-1].move if self._commands else 0
        # Moves that wait are added up, so that the page stops when a held key does.
        if queued * rows > 0 and abs(queued + rows) <= MAX_LOG_MOVE_ROWS:
            rows += self._commands.pop().move
        self._queue(replace(self._plain_request, move=rows))

    def search(self, text: str, direction: Literal[-1, 0, 1] = 0) -> None:
        """Go to the next match, the previous, or with no direction the nearest. A later command stops a long search."""
        self._queue(replace(self._plain_request, search=text.encode(errors="replace").decode(), direction=direction))

    def _queue(self, command: ReadLog) -> None:
        self._commands.append(command)
        if self._background is not None:
            self._background.cancel()

    async def _run(self) -> None:
        last_command = self._plain_request
        while True:
            while self._commands:
                last_command = self._commands.popleft()
                await self._send_command(last_command)
            self._background = asyncio.create_task(self._keep_current(last_command))
            try:
                await asyncio.wait([self._background])
            finally:
                self._background.cancel()
            if not self._background.cancelled():
                self._background.result()

    async def _send_command(self, command: ReadLog) -> None:
        """Send a command until it gets through. It starts from the same position each time, so it counts once."""
        self._is_sending_command = True
        await self._send(command)
        while self.is_interrupted:
            await asyncio.sleep(RETRY_S)
            await self._send(command)
        self._is_sending_command = False
        self._on_answer(bool(command.search))

    async def _keep_current(self, last_command: ReadLog) -> None:
        """Ask again after a failure, go on with a search, or wait for the log to change, until cancelled."""
        while True:
            request = self._plain_request
            if self.error is not None:
                await asyncio.sleep(RETRY_S)
            elif self.page is not None and self.page.is_searching:
                request = replace(last_command, resumes_search=True)
            elif self.page is not None:
                request = replace(request, wait_s=WAIT_S)
            await self._send(request)
            if not request.wait_s:
                self._on_answer(request.resumes_search)

    async def _send(self, request: ReadLog) -> None:
        plain, position = self._plain_request, self.page.position if self.page else ""
        self._due_at = time.monotonic() + request.wait_s
        try:
            page = await self._ask(replace(request, rows=plain.rows, columns=plain.columns, position=position))
            self.page, self.rows, self.error = page, expand_rows(page, self.rows), None
        except RequestError as error:
            self.error = error
        self._due_at = time.monotonic()


def expand_rows(page: LogPage, before: list[str]) -> list[str]:
    """Return a page's rows as text, taking from `before` those that it gives by number."""
    if any(isinstance(row, int) and row >= len(before) for row in page.rows):
        raise RequestError("invalid", "the reply refers to a row that was never sent")
    return [before[row] if isinstance(row, int) else row for row in page.rows]
