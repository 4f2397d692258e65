"""Scopes as decorators. What is decorated stays a function: it pickles, copies and inspects."""

from __future__ import annotations

import copy
import inspect
import pkgutil
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import wrapt
from msgspec.structs import replace

from runspan._core.events import Tool
from runspan._record.engine import tool_calls
from runspan._record.engine.nodes import UNSET
from runspan._record.scopes.following import follow
from runspan._record.scopes.parameters import Parameters

Scope = Any  # `scope.py` imports this file, so its class is known here only through `template`.


def decorate(template: Scope, function: Any) -> Any:
    """Traces each call of `function` in a new scope that is like `template`."""
    inner = getattr(function, "__func__", function)
    telemetry, payload, options = template.telemetry, template._payload, template._options or {}
    if getattr(payload, "name", "") is None:
        payload = replace(payload, name=getattr(inner, "__name__", type(inner).__name__))
    is_tool = type(payload) is Tool
    if type(payload) is Tool:
        payload = replace(payload, type=payload.type or "function")
        # Declared now, so that its rules hold in the message that first asks for the tool.
        tools = telemetry._engine.gate.tools
        if options.get("redact") is not None or payload.code_runner:
            rule = tools.declare(payload.name, options.get("redact"), bool(payload.code_runner))
            options = {**options, "redact": rule}
    payload = telemetry._engine.gate.metadata.reusable(payload)
    parameters, new_scope = Parameters(function), type(template)

    def begin(instance: Any, args: Any, kwargs: Any) -> Scope:
        arguments = parameters.from_caller(args, kwargs, bound=instance is not None)
        given = {"input": arguments, **options} if arguments or is_tool else options
        return new_scope(telemetry, payload, given)

    is_plain = inspect.isroutine(inner) or hasattr(inner, "func")
    wrapper = follow(inner if is_plain else type(inner).__call__, begin, _record_result)
    return _Traced(function, wrapper, lambda: new_scope(telemetry, payload, options))


def _record_result(scope: Scope, result: Any) -> None:
    """Records what the function returned, unless it has recorded an output itself."""
    node = scope._node
    if node is None or node.ended or not node.live:
        return
    if not node.kind.tool_call:
        if node.draft.result.output is None:
            scope.record(output=result)
    elif node.draft.returned is UNSET:
        try:
            tool_calls.hold(node, "output", result)
        except Exception as error:
            scope.telemetry._report.crashed("recording a value", error)


def _itself(function: Any) -> Any:
    return function


def _reduced(traced: Any, function: Any) -> tuple[Any, ...]:
    """How to pickle a traced function: by name if that finds it again, or else untraced."""
    with suppress(AttributeError, ImportError, ValueError):
        name = f"{function.__module__}:{function.__qualname__}"
        if getattr(pkgutil.resolve_name(name), "_self_wrapper", None) is traced._self_wrapper:
            return pkgutil.resolve_name, (name,)
    return _itself, (function,)


class _TracedMethod(wrapt.BoundFunctionWrapper):  # type: ignore[type-arg]
    """A traced function that is bound to an object, and that pickles and copies as one."""

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        method: Any = self.__wrapped__
        if inspect.ismethod(method):
            return getattr, (method.__self__, method.__name__)
        return _reduced(self, method)

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        method: Any = self.__wrapped__
        if inspect.ismethod(method):
            return getattr(copy.deepcopy(method.__self__, memo), method.__name__)
        return self


class _Traced(wrapt.FunctionWrapper):  # type: ignore[type-arg]
    """A traced function. It also works in `with`, for a callable that was meant as a name."""

    __bound_function_wrapper__ = _TracedMethod

    def __init__(self, function: Any, wrapper: Any, new_scope: Callable[[], Scope]) -> None:
        super().__init__(function, wrapper)
        self._self_new_scope = new_scope
        self._self_entered: list[Scope] = []

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return _reduced(self, self.__wrapped__)

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        copied = copy.deepcopy(self.__wrapped__, memo)
        if copied is self.__wrapped__:
            return self
        return _Traced(copied, self._self_wrapper, self._self_new_scope)

    def __enter__(self) -> Any:
        self._self_entered.append(self._self_new_scope())
        return self._self_entered[-1].__enter__()

    def __exit__(self, *exception: Any) -> None:
        self._self_entered.pop().__exit__(*exception)

    async def __aenter__(self) -> Any:
        return self.__enter__()

    async def __aexit__(self, *exception: Any) -> None:
        self.__exit__(*exception)
