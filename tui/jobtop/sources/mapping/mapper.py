"""Runs a map on messages, in a child process that is started again whenever a message ends it."""

import asyncio
import pickle
import re
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from msgspec import DecodeError, json

from jobtop.errors import SourceError
from jobtop.protocol.framing import Unreadable
from jobtop.sources.mapping import worker
from jobtop.sources.mapping.program import MapProgram

CPU_LIMIT_S = 1
"""For one message, and as much again for each MiB of it."""
_EXAMPLE_BYTES = 240
_CAUSE_CHARS = 200
_QUOTED_VALUE = re.compile(r"(?<!with )\b(null|boolean|number|string|array|object) \(.*?\)(?= |$)")
"""How jq quotes a value in an error. After "with" it is the key that the program asked for."""


class _WorkerDied(Exception):
    """The child process ended while it was mapping. The message says why, for the user."""


class Mapper:
    """Maps messages, one call at a time. The child process starts on first use, and ends with the `with` block."""

    def __init__(self, program: MapProgram) -> None:
        self._program = program
        self._process: Process | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._process is not None:
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._process.communicate()

    async def map(self, messages: Sequence[object]) -> list[list[object]]:
        """Return each message's events, not validated yet. Where the map fails, they end with an `Unreadable`.

        A message is bytes, or an `Unreadable`, which is passed on. Raises `SourceError` if the child cannot start.
        """
        texts = [message for message in messages if isinstance(message, bytes)]
        mapped = iter(await self._map_texts(texts))
        return [next(mapped) if isinstance(message, bytes) else [message] for message in messages]

    async def _map_texts(self, texts: list[bytes]) -> list[list[object]]:
        if not texts:
            return []
        try:
            results = await self._ask_worker(texts)
        except _WorkerDied as death:
            if len(texts) == 1:
                return [[_failure(str(death), texts[0])]]
            # One at a time, so that only the message that is to blame is lost.
            return [(await self._map_texts([text]))[0] for text in texts]
        return [_events(result, text) for result, text in zip(results, texts, strict=True)]

    async def _ask_worker(self, texts: list[bytes]) -> list[worker.Result]:
        process = self._process or await self._start_worker()
        assert process.stdin and process.stdout
        seconds = CPU_LIMIT_S * (1 + sum(map(len, texts)) / 2**20)
        process.stdin.write(pickle.dumps((seconds, texts)))
        try:
            [length] = worker.LENGTH.unpack(await process.stdout.readexactly(worker.LENGTH.size))
            results: list[worker.Result] = pickle.loads(await process.stdout.readexactly(length))
        except asyncio.IncompleteReadError:
            await process.communicate()
            self._process = None
            if process.returncode == -signal.SIGPROF:
                raise _WorkerDied(f"it was stopped at the limit of {CPU_LIMIT_S} s of CPU for a message") from None
            raise _WorkerDied("jq crashed, or ran out of memory") from None
        return results

    async def _start_worker(self) -> Process:
        try:
            # In a session of its own, so that Ctrl-C reaches only jobtop. -P keeps this folder off the import path.
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", worker.__file__),
                stdin=PIPE,
                stdout=PIPE,
                stderr=DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            raise SourceError(f"cannot start the process that runs the map: {error.strerror}") from None
        assert self._process.stdin
        self._process.stdin.write(pickle.dumps(self._program.text))
        return self._process


def _events(result: worker.Result, message: bytes) -> list[object]:
    output, problem = result
    try:
        # Unlike orjson, msgspec reads an integer of any size.
        events: list[object] = json.decode(output)
    except (DecodeError, RecursionError):
        return [_failure("it gave a number that is too large, or values that are nested too deep", message)]
    if problem is not None:
        events.append(_failure(problem, message))
    return events


def _failure(problem: str, message: bytes) -> Unreadable:
    """Describe a failure without the message's own values, so that all failures of one kind are counted together."""
    example = message[:_EXAMPLE_BYTES].decode(errors="replace")
    if problem.startswith("parse error: "):
        return Unreadable("expected JSON in UTF-8", example)
    cause = _QUOTED_VALUE.sub(r"\1", problem[:_CAUSE_CHARS])
    return Unreadable(f"the map failed: {cause}", example)
