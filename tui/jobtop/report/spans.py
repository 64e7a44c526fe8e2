"""The context manager and decorator that `phase`, `exchange` and `work_item` return."""

import sys
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import suppress
from contextvars import ContextVar, Token
from functools import wraps
from types import FrameType
from typing import Any, TypeVar, cast

from jobtop.report import reporter

F = TypeVar("F", bound=Callable[..., Any])

_CONTEXT: ContextVar[None] = ContextVar("jobtop.report")
"""Holds nothing. Its tokens show whether a thread or task is the one that made them."""

_Entry = tuple[FrameType, Token[None], reporter.Reporter, Any]
"""The stack frame and context that entered a span, the reporter at that time, and the token from its buffer."""


class Span:
    """Times a block or a function as one kind of span. Threads, tasks and generators may be inside one at once."""

    __slots__ = ("_entries", "_kind", "_name")

    def __init__(self, kind: str, name: str) -> None:
        self._kind = kind
        self._name = name
        self._entries: dict[tuple[int, int], _Entry] = {}
        """By the entering stack frame's id, and the depth of nesting in that frame."""

    def __enter__(self) -> None:
        if (owner := reporter.current or reporter.start_in_child()) is not None:
            self._begin(owner, sys._getframe(1))

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if self._entries:
            self._end(sys._getframe(1), error)

    async def __aenter__(self) -> None:
        if (owner := reporter.current or reporter.start_in_child()) is not None:
            self._begin(owner, sys._getframe(1))

    async def __aexit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if self._entries:
            self._end(sys._getframe(1), error)

    def _begin(self, owner: reporter.Reporter, frame: FrameType) -> None:
        entry = (frame, _CONTEXT.set(None), owner, owner.buffers[self._kind].begin(self._name))
        self._entries[id(frame), self._depth_in(frame) + 1] = entry

    def _end(self, frame: FrameType, error: BaseException | None) -> None:
        if entry := self._entries.pop((id(frame), self._depth_in(frame)), None) or self._pop_from_other_frame():
            _, _, owner, token = entry
            # A span that was open at a fork is the parent's to end.
            if owner is reporter.current:
                owner.buffers[self._kind].end(token, None if error is None or _is_success(error) else type(error))
                if owner.writes_directly:
                    owner.write_directly()

    def _depth_in(self, frame: FrameType) -> int:
        depth = 0
        while (id(frame), depth + 1) in self._entries:
            depth += 1
        return depth

    def _pop_from_other_frame(self) -> _Entry | None:
        """Pop this thread's or task's latest entry. An ExitStack or a wrapper leaves from another stack frame."""
        entries = self._entries.copy()
        for key in reversed(entries):
            with suppress(ValueError, RuntimeError):
                _CONTEXT.reset(entries[key][1])
                return self._entries.pop(key, None)
        # None was made in this context, so the latest of all will have to do.
        return self._entries.pop(next(reversed(entries)), None) if entries else None

    def __call__(self, function: F) -> F:
        import inspect

        kind, name = self._kind, self._name

        def call(*arguments: Any, **keywords: Any) -> Any:
            with Span(kind, name):
                return function(*arguments, **keywords)

        async def call_async(*arguments: Any, **keywords: Any) -> Any:
            with Span(kind, name):
                return await function(*arguments, **keywords)

        def generate(*arguments: Any, **keywords: Any) -> Generator[Any, Any, Any]:
            with Span(kind, name):
                return (yield from function(*arguments, **keywords))

        async def generate_async(*arguments: Any, **keywords: Any) -> AsyncGenerator[Any, Any]:
            # There is no `yield from` here, so what the caller sends and throws is passed on by hand.
            with Span(kind, name), suppress(StopAsyncIteration):
                generator = function(*arguments, **keywords)
                step = _first_step(generator)
                while True:
                    value = await step
                    try:
                        step = generator.asend((yield value))
                    except GeneratorExit:
                        await generator.aclose()
                        raise
                    except BaseException as error:
                        step = generator.athrow(error)

        wrapper: Callable[..., Any] = call
        if inspect.iscoroutinefunction(function):
            wrapper = call_async
        elif inspect.isgeneratorfunction(function):
            wrapper = generate
        elif inspect.isasyncgenfunction(function):
            wrapper = generate_async
        return cast(F, wraps(function)(wrapper))


def _first_step(generator: AsyncGenerator[Any, Any]) -> Any:
    """Start a wrapped generator unknown to the event loop, which at its end would close it and its wrapper at once."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _is_success(error: BaseException) -> bool:
    """Whether an exception is an ordinary way to end: `sys.exit(0)`, or a generator that is left early."""
    return isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and error.code in (0, None))
