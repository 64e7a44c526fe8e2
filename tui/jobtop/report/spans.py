"""A stretch of a program that is being reported."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from jobtop.report import recorder as recording

F = TypeVar("F", bound=Callable[..., Any])


class Span:
    __slots__ = ("_entries", "_kind", "_name")

    def __init__(self, kind: str, name: str) -> None:
        self._kind = kind
        self._name = name
        self._entries: list[tuple[recording.Recorder, Any]] = []

    def __enter__(self) -> None:
        if (recorder := recording.current or recording.start_in_child()) is not None:
            self._entries.append((recorder, recorder.tracks[self._kind].begin(self._name)))

    def __exit__(self, error: type[BaseException] | None, _value: object, _traceback: object) -> None:
        if self._entries:
            recorder, token = self._entries.pop()
            # A span that was open at a fork is the parent's to end.
            if recorder is recording.current:
                recorder.tracks[self._kind].end(token, error)
                if recorder.eager_flushes_left:
                    recorder.flush_eagerly()

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, error: type[BaseException] | None, _value: object, _traceback: object) -> None:
        self.__exit__(error, None, None)

    def __call__(self, function: F) -> F:
        from inspect import iscoroutinefunction

        kind, name = self._kind, self._name

        def call(*arguments: Any, **keywords: Any) -> Any:
            with Span(kind, name):
                return function(*arguments, **keywords)

        async def call_async(*arguments: Any, **keywords: Any) -> Any:
            with Span(kind, name):
                return await function(*arguments, **keywords)

        return cast(F, wraps(function)(call_async if iscoroutinefunction(function) else call))
