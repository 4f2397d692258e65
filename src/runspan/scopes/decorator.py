"""Scopes as decorators, on functions, methods, coroutines and both kinds of generator."""

from __future__ import annotations

import inspect
import sys
from collections.abc import AsyncGenerator, Generator
from typing import Any

import wrapt
from msgspec.structs import replace
from opentelemetry.context import Context, attach, get_current

from runspan.events import Tool
from runspan.scopes import context
from runspan.scopes.scope import Scope


def decorate(template: Scope, function: Any) -> Any:
    inner = getattr(function, "__func__", function)
    payload: Any = template._payload
    options = template._options or {}
    if getattr(payload, "name", "") is None:
        payload = replace(payload, name=getattr(inner, "__name__", type(inner).__name__))
    if type(payload) is Tool:
        payload = replace(payload, type=payload.type or "function")
        # Declared now, so that its rules hold in the message that first asks for the tool.
        template._recorder.gate.tools.declare(
            payload.name, options.get("redact"), bool(payload.code_runner)
        )
    parameters = _Parameters(function)
    callee = inner if inspect.isroutine(inner) or hasattr(inner, "func") else type(inner).__call__
    run = next((run for applies, run in _RUNNERS if applies(callee)), _call)

    def wrapper(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        arguments = parameters.named(args, kwargs, bound=instance is not None)
        given = {"input": arguments, **options} if arguments or type(payload) is Tool else options
        return run(Scope(template.telemetry, payload, given), wrapped, args, kwargs)

    return wrapt.FunctionWrapper(function, wrapper)


class _Parameters:
    def __init__(self, function: Any) -> None:
        unbound = (
            function.__func__ if isinstance(function, classmethod | staticmethod) else function
        )
        self._already_bound = inspect.ismethod(function)
        try:
            listed = list(inspect.signature(unbound).parameters.values())
        except (TypeError, ValueError):
            listed = []
        self._names = [p.name for p in listed if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._rest = next((p.name for p in listed if p.kind == p.VAR_POSITIONAL), "args")

    def named(self, args: Any, kwargs: Any, bound: bool) -> dict[str, Any]:
        names = self._names[1:] if bound and not self._already_bound else self._names
        arguments = dict(zip(names, args, strict=False), **kwargs)
        if len(args) > len(names):
            arguments[self._rest] = args[len(names) :]
        return arguments


def _call(scope: Scope, wrapped: Any, args: Any, kwargs: Any) -> Any:
    with scope:
        return _returned(scope, wrapped(*args, **kwargs))


async def _await(scope: Scope, wrapped: Any, args: Any, kwargs: Any) -> Any:
    with scope:
        return _returned(scope, await wrapped(*args, **kwargs))


def _returned(scope: Scope, result: Any) -> Any:
    """An output that the function recorded itself says more than what it returns."""
    node = scope._node
    if node is not None and node.live and not node.ended and "output" not in node.recorded:
        scope.record(output=result)
    return result


class _Steps:
    """Keeps a generator's own context, which is current only while the generator runs."""

    def __init__(self, scope: Scope, called_in: Context) -> None:
        self._own = called_in
        with self:
            scope.start()._activated()

    def __enter__(self) -> None:
        self._token = attach(self._own)

    def __exit__(self, *exception: object) -> None:
        self._own = get_current()
        context.restore(self._token)


def _generator(scope: Scope, wrapped: Any, args: Any, kwargs: Any) -> Any:
    return _drive(scope, wrapped(*args, **kwargs), get_current())


def _drive(scope: Scope, inner: Any, called_in: Context) -> Generator[Any, Any, Any]:
    steps = _Steps(scope, called_in)
    resume, sent = inner.send, None
    try:
        while True:
            with steps:
                item = resume(sent)
            scope.chunk()
            try:
                sent = yield item
                resume = inner.send
            except GeneratorExit:
                with steps:
                    inner.close()
                raise
            except BaseException as thrown:
                resume, sent = inner.throw, thrown
    except StopIteration as stop:
        if stop.value is not None:
            _returned(scope, stop.value)
        scope.end()
        return stop.value
    except BaseException as error:
        scope._end_with(error)
        raise


def _async_generator(scope: Scope, wrapped: Any, args: Any, kwargs: Any) -> Any:
    return _drive_async(scope, wrapped(*args, **kwargs), get_current())


async def _drive_async(scope: Scope, inner: Any, called_in: Context) -> AsyncGenerator[Any, Any]:
    steps = _Steps(scope, called_in)
    # The loop must not see the inner generator, or it would close it while this one does.
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda generator: None)
    step = inner.asend(None)
    sys.set_asyncgen_hooks(*hooks)
    try:
        while True:
            with steps:
                item = await step
            scope.chunk()
            try:
                step = inner.asend((yield item))
            except GeneratorExit:
                with steps:
                    await inner.aclose()
                raise
            except BaseException as thrown:
                step = inner.athrow(thrown)
    except StopAsyncIteration:
        scope.end()
    except BaseException as error:
        scope._end_with(error)
        raise


_RUNNERS: tuple[tuple[Any, Any], ...] = (
    (inspect.isasyncgenfunction, _async_generator),
    (inspect.isgeneratorfunction, _generator),
    (inspect.iscoroutinefunction, _await),
)
