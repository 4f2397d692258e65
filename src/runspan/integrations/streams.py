"""Lets an integration hear a stream go by, while its reader sees no difference."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, Protocol

import wrapt


class Listener(Protocol):
    """Hears how a stream goes. A `ModelCall` is one. None of these may raise."""

    def event(self, event: Any) -> None: ...
    def drained(self) -> None: ...
    def left(self) -> None: ...
    def fail(self, error: BaseException) -> None: ...


def watched(stream: Any, listener: Listener, *, reading: Callable[[], Any] | None = None) -> Any:
    """The same stream, plain or async. `reading()` gives a block to run each read in."""
    kind = _Both if hasattr(stream, "__iter__") else _Async
    proxy = (kind if hasattr(stream, "__aiter__") else _Plain)(stream, listener, reading)
    weakref.finalize(proxy, listener.left).atexit = False
    return proxy


class _Nothing:
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...


class _Watched(wrapt.ObjectProxy):  # type: ignore[type-arg]
    def __init__(self, stream: Any, listener: Listener, reading: Any) -> None:
        super().__init__(stream)
        self._self_listener = listener
        self._self_reading = reading or _Nothing
        self._self_iterator: Any = None

    def _self_stopped(self, error: BaseException) -> None:
        if isinstance(error, StopIteration | StopAsyncIteration):
            self._self_listener.drained()
        else:
            self._self_listener.fail(error)


class _Plain(_Watched):
    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        try:
            with self._self_reading():
                self._self_iterator = self._self_iterator or iter(self.__wrapped__)
                event = next(self._self_iterator)
        except BaseException as error:
            self._self_stopped(error)
            raise
        self._self_listener.event(event)
        return event

    def close(self) -> Any:
        try:
            return self.__wrapped__.close()
        finally:
            self._self_listener.left()


class _Async(_Watched):
    def __aiter__(self) -> Any:
        return self

    async def __anext__(self) -> Any:
        try:
            with self._self_reading():
                self._self_iterator = self._self_iterator or aiter(self.__wrapped__)
                event = await anext(self._self_iterator)
        except BaseException as error:
            self._self_stopped(error)
            raise
        self._self_listener.event(event)
        return event

    async def aclose(self) -> Any:
        try:
            return await self.__wrapped__.aclose()
        finally:
            self._self_listener.left()


class _Both(_Plain, _Async):
    pass
