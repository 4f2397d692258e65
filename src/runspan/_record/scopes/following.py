"""Follows a call to its end, whether it returns, awaits, yields or hands back a stream."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any, Protocol

from opentelemetry.context import attach, get_current

from runspan._core.patching import Wrapper
from runspan._record.engine import context
from runspan._record.scopes import streams


class Followed(Protocol):
    """What following a call needs of its `Scope`."""

    def start(self) -> Any: ...
    def enter(self) -> Any: ...
    def leave(self) -> None: ...
    def chunk(self) -> None: ...
    def finish(self, error: BaseException | None = None) -> None: ...


# Takes a call's instance, args and kwargs, and gives its scope, or None to leave it untraced.
Begin = Callable[[Any, Any, Any], Followed | None]
Done = Callable[[Any, Any], object]  # takes that scope, and the call's result


def follow(function: Any, begin: Begin, done: Done, *, any_stream: bool = False) -> Wrapper:
    """A wrapper for `function`, which keeps a scope current while the work of each call runs.

    `done(scope, result)` records the result. With `any_stream`, an iterator that comes back is
    taken for work that is still to be done, and the scope lasts until it has been read.
    """
    # A plain wrapper may hide that the function within is a generator.
    hides_generator = _is_generator(inspect.unwrap(function))

    def call(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        if (scope := begin(instance, args, kwargs)) is None:
            return wrapped(*args, **kwargs)
        scope.enter()
        try:
            result = wrapped(*args, **kwargs)
        except BaseException as error:
            scope.finish(error)
            raise
        return finish_or_follow(scope, result)

    async def await_in(scope: Followed, work: Callable[[], Any]) -> Any:
        scope.enter()
        try:
            result = await work()
        except BaseException as error:
            scope.finish(error)
            raise
        return finish_or_follow(scope, result)

    async def call_async(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        if (scope := begin(instance, args, kwargs)) is None:
            return await wrapped(*args, **kwargs)
        return await await_in(scope, partial(wrapped, *args, **kwargs))

    def generate(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        reader = _ScopeReader(partial(begin, instance, args, kwargs), done)
        return streams.relayed(wrapped(*args, **kwargs), reader)

    def finish_or_follow(scope: Followed, result: Any) -> Any:
        """Ends the scope with the result, or follows a result that is work still to be done."""
        kind = type(result)
        if kind is CoroutineType:
            scope.leave()
            return await_in(scope, lambda: result)
        if hides_generator and kind in (GeneratorType, AsyncGeneratorType):
            scope.leave()
            return streams.relayed(result, _ScopeReader(lambda: scope, done))
        if any_stream and streams.is_stream(result):
            scope.leave()
            return streams.proxied(result, _ScopeReader(lambda: scope, done))
        done(scope, result)
        scope.finish()
        return result

    if _is_generator(function):
        return generate
    return call_async if inspect.iscoroutinefunction(function) else call


def _is_generator(function: Any) -> bool:
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


class _ScopeReader(streams.Reader):
    """Keeps a scope current while a stream's own code runs, and ends it with the stream."""

    def __init__(self, begin: Callable[[], Followed | None], done: Done) -> None:
        self._begin: Callable[[], Followed | None] | None = begin
        self._done = done
        self._scope: Followed | None = None
        self._context = get_current()

    def resume(self) -> None:
        self._token = attach(self._context)
        if (begin := self._begin) is not None:
            self._begin, self._scope = None, begin()
            if self._scope is not None:
                self._scope.start()._activate()

    def suspend(self) -> None:
        self._context = get_current()
        context.restore(self._token)

    def event(self, event: Any) -> None:
        if self._scope is not None:
            self._scope.chunk()

    def stop(self, cause: BaseException) -> None:
        if (begin := self._begin) is not None:  # It was closed before its first read.
            self._begin, self._scope = None, begin()
        if self._scope is None:
            return
        if isinstance(cause, StopIteration) and cause.value is not None:
            self._done(self._scope, cause.value)
        self._scope.finish(None if isinstance(cause, streams.ENDS) else cause)
