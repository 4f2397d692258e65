"""Keeps a scope around a call until its true end: a return, an await or a generator's last item.

`scope` is a `Scope` throughout. That class builds on this module, so it is not named here.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from opentelemetry.context import Context, attach, get_current

from runspan.engine import context

Runner = Callable[[Any, Any, Any, Any], Any]


def runner_for(callee: Any) -> Runner:
    if inspect.isasyncgenfunction(callee) or inspect.isgeneratorfunction(callee):
        return _iterate
    if inspect.iscoroutinefunction(callee):
        return _await
    hidden = inspect.unwrap(callee)
    if inspect.isasyncgenfunction(hidden) or inspect.isgeneratorfunction(hidden):
        return _call_hidden_generator
    return _call


def _call(scope: Any, wrapped: Any, args: Any, kwargs: Any, *, generates: bool = False) -> Any:
    """A plain wrapper may hide that the work is async, and then the result shows it."""
    scope.__enter__()
    try:
        result = wrapped(*args, **kwargs)
    except BaseException as error:
        scope.__exit__(None, error, None)
        raise
    if type(result) is CoroutineType:
        scope._leave()
        return _await(scope, lambda: result, (), {})
    if generates and type(result) in _DRIVERS:
        scope._leave()
        return _DRIVERS[type(result)](scope, result, get_current())
    scope._returned(result)
    scope.__exit__(None, None, None)
    return result


def _call_hidden_generator(scope: Any, wrapped: Any, args: Any, kwargs: Any) -> Any:
    return _call(scope, wrapped, args, kwargs, generates=True)


async def _await(scope: Any, wrapped: Any, args: Any, kwargs: Any) -> Any:
    with scope:
        result = await wrapped(*args, **kwargs)
        scope._returned(result)
        return result


def _iterate(scope: Any, wrapped: Any, args: Any, kwargs: Any) -> Any:
    inner = wrapped(*args, **kwargs)
    drive = _drive_async if hasattr(inner, "asend") else _drive
    return drive(scope, inner, get_current())


class _OwnContext:
    """Keeps a generator's own context, which is current only while the generator runs."""

    def __init__(self, scope: Any, called_in: Context) -> None:
        self._own = called_in
        with self:
            scope.start()._activated()

    def __enter__(self) -> None:
        self._token = attach(self._own)

    def __exit__(self, *exception: object) -> None:
        self._own = get_current()
        context.restore(self._token)


def _drive(scope: Any, inner: Any, called_in: Context) -> Generator[Any, Any, Any]:
    own_context = _OwnContext(scope, called_in)
    resume, sent = inner.send, None
    try:
        while True:
            with own_context:
                item = resume(sent)
            scope.chunk()
            try:
                sent = yield item
                resume = inner.send
            except GeneratorExit:
                with own_context:
                    inner.close()
                raise
            except BaseException as thrown:
                resume, sent = inner.throw, thrown
    except StopIteration as stop:
        if stop.value is not None:
            scope._returned(stop.value)
        scope.end()
        return stop.value
    except BaseException as error:
        scope.__exit__(None, error, None)
        raise


async def _drive_async(scope: Any, inner: Any, called_in: Context) -> AsyncGenerator[Any, Any]:
    own_context = _OwnContext(scope, called_in)
    # The loop must not see the inner generator, or it would close it while this one does.
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda generator: None)
    step = inner.asend(None)
    sys.set_asyncgen_hooks(*hooks)
    try:
        while True:
            with own_context:
                item = await step
            scope.chunk()
            try:
                step = inner.asend((yield item))
            except GeneratorExit:
                with own_context:
                    await inner.aclose()
                raise
            except BaseException as thrown:
                step = inner.athrow(thrown)
    except StopAsyncIteration:
        scope.end()
    except BaseException as error:
        scope.__exit__(None, error, None)
        raise


_DRIVERS: dict[type, Callable[[Any, Any, Context], Any]] = {
    GeneratorType: _drive,
    AsyncGeneratorType: _drive_async,
}
