"""The viewer's end of a job log: turns keys into requests, and keeps the latest page."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from typing import Literal

from msgspec.structs import replace

from jobtop.joblogs.place import Ask, CountLines, Place, move_by_lines, read_from
from jobtop.protocol.requests import MAX_LOG_MOVE_ROWS, MAX_LOG_ROWS, LogPage, ReadLog, RequestError

WAIT_S = 5.0
"""How long a request waits for a quiet log to change."""
RETRY_S = 1.0
MAX_QUEUED_COMMANDS = 64


class JobLogTail:
    """Keeps `page` current for one job log, wherever it is. Its methods only queue commands, and never block.

    One request is in flight at a time, so nothing piles up in a slow link.
    """

    def __init__(self, ask: Ask, log: ReadLog, on_answer: Callable[[bool], object]) -> None:
        """Start reading the log that a request names.

        `on_answer` is called after each command, with whether it was a search. Growth shows only in `page`.
        """
        self.place: Place | None = None
        self.count_lines: CountLines | None = None
        """Set while rows are wrapped. A move then counts lines of the screen."""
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
    def page(self) -> LogPage | None:
        """The latest page."""
        return self.place.page if self.place else None

    @property
    def rows(self) -> list[str]:
        """The rows of `page`, with none given by number. They are outside text."""
        return self.place.rows if self.place else []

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

    def skip_lines(self, count: int) -> None:
        """Show the present page from one of its wrapped lines."""
        if self.place is not None:
            self.place = self.place._replace(skipped_lines=max(0, count))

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
                await asyncio.sleep(WAIT_S if self.error.code == "not_supported" else RETRY_S)
            elif self.page is not None and self.page.is_searching:
                request = replace(last_command, resumes_search=True)
            elif self.page is not None:
                request = replace(request, wait_s=WAIT_S)
            await self._send(request)
            if not request.wait_s:
                self._on_answer(request.resumes_search)

    async def _send(self, request: ReadLog) -> None:
        request = replace(request, rows=self._plain_request.rows, columns=self._plain_request.columns)
        self._due_at = time.monotonic() + request.wait_s
        try:
            if request.move and self.place is not None and self.count_lines is not None:
                place = await move_by_lines(self._ask, self.place, request, self.count_lines)
            else:
                place = await read_from(self._ask, self.place, request)
                if self.place is not None and not request.move and place.page.start == self.place.page.start:
                    place = place._replace(skipped_lines=self.place.skipped_lines)
            self.place, self.error = place, None
        except RequestError as error:
            self.error = error
        self._due_at = time.monotonic()
