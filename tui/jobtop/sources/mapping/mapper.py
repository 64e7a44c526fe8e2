"""Runs a map on messages, in child processes that are replaced whenever a message ends one."""

import asyncio
import pickle
import re
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from typing import Self

from msgspec import DecodeError, json

from jobtop.errors import SourceError
from jobtop.protocol.framing import Unreadable
from jobtop.sources.mapping import worker
from jobtop.sources.mapping.program import MapProgram

CPU_LIMIT_S = 1
"""For one message, and as much again for each MiB of it."""
MAX_FIRST_DEATHS = 5
"""A map that ends the child on each of its first messages is given up, or a long file would take hours to fail."""
_UNDECODABLE = (DecodeError, RecursionError)
_EXAMPLE_BYTES = 240
_CAUSE_CHARS = 200
_QUOTED_VALUE = re.compile(r"(?<!with )\b(null|boolean|number|string|array|object) \(.*?\)(?= |$)")
"""How jq quotes a value in an error. After "with" it is the key that the program asked for."""


class _WorkerDied(Exception):
    """The child process ended while it was mapping. The message says why, for the user."""


class Mapper:
    """Maps messages. It starts a child process for each call that is under way, and ends them with the `with` block."""

    def __init__(self, program: MapProgram) -> None:
        self._program = program
        self._workers: set[Process] = set()
        self._idle_workers: list[Process] = []
        self._deaths = 0
        self._has_worked = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for process in self._workers:
            with suppress(ProcessLookupError):
                process.kill()
        for process in self._workers:
            await process.communicate()

    async def map(self, messages: Sequence[object]) -> AsyncGenerator[list[list[object]], None]:
        """Yield each message's events, not validated yet, for as many messages at a time as are done.

        A message is bytes, or an `Unreadable`, which is passed on. Where the map fails, the events end with an
        `Unreadable`. Raises `SourceError` if the map cannot be run at all.
        """
        try:
            results = await self._map_together(messages)
        except _WorkerDied:
            # One at a time, so that only the message that is to blame is lost.
            for message in messages:
                yield [await self._map_alone(message)]
        else:
            yield results

    async def _map_alone(self, message: object) -> list[object]:
        try:
            [events] = await self._map_together([message])
        except _WorkerDied as death:
            assert isinstance(message, bytes)
            self._deaths += 1
            if self._deaths >= MAX_FIRST_DEATHS and not self._has_worked:
                raise SourceError(f"the map failed on each of the first {MAX_FIRST_DEATHS} messages: {death}") from None
            return [_failure(str(death), message)]
        return events

    async def _map_together(self, messages: Sequence[object]) -> list[list[object]]:
        texts = [message for message in messages if isinstance(message, bytes)]
        results = _read_reply(await self._ask_worker(texts), texts) if texts else []
        self._has_worked |= bool(texts)
        if len(texts) == len(messages):
            return results
        remaining = iter(results)
        return [next(remaining) if isinstance(each, bytes) else [each] for each in messages]

    async def _ask_worker(self, texts: list[bytes]) -> worker.Reply:
        process = self._idle_workers.pop() if self._idle_workers else await self._start_worker()
        assert process.stdin and process.stdout
        seconds = CPU_LIMIT_S * (1 + sum(map(len, texts)) / 2**20)
        process.stdin.write(pickle.dumps((seconds, texts)))
        try:
            [length] = worker.LENGTH.unpack(await process.stdout.readexactly(worker.LENGTH.size))
            reply: worker.Reply = pickle.loads(await process.stdout.readexactly(length))
        except asyncio.IncompleteReadError:
            await process.communicate()
            self._workers.remove(process)
            if process.returncode == -signal.SIGPROF:
                raise _WorkerDied(f"it was stopped at the limit of {CPU_LIMIT_S} s of CPU for a message") from None
            raise _WorkerDied("jq crashed, or ran out of memory") from None
        self._idle_workers.append(process)
        return reply

    async def _start_worker(self) -> Process:
        try:
            # In a session of its own, so that Ctrl-C reaches only jobtop. -P keeps this folder off the import path.
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", worker.__file__),
                stdin=PIPE,
                stdout=PIPE,
                stderr=DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            raise SourceError(f"cannot start the process that runs the map: {error.strerror}") from None
        self._workers.add(process)
        assert process.stdin
        process.stdin.write(pickle.dumps(self._program.text))
        return process


def _read_reply(reply: worker.Reply, messages: list[bytes]) -> list[list[object]]:
    outputs, problems = reply
    try:
        # Unlike orjson, msgspec reads an integer of any size.
        results: list[list[object]] = json.decode(f"[{','.join(outputs)}]")
    except _UNDECODABLE:
        results = list(map(_decode_alone, outputs, messages))
    for index, problem in problems.items():
        results[index].append(_failure(problem, messages[index]))
    return results


def _decode_alone(output: str, message: bytes) -> list[object]:
    try:
        return json.decode(output, type=list[object])
    except _UNDECODABLE:
        return [_failure("it gave a number that is too large, or values that are nested too deep", message)]


def _failure(problem: str, message: bytes) -> Unreadable:
    """Describe a failure without the message's own values, so that all failures of one kind are counted together."""
    example = message[:_EXAMPLE_BYTES].decode(errors="replace")
    if problem.startswith("parse error: "):
        return Unreadable("expected JSON in UTF-8", example)
    cause = _QUOTED_VALUE.sub(r"\1", problem[:_CAUSE_CHARS])
    return Unreadable(f"the map failed: {cause}", example)
