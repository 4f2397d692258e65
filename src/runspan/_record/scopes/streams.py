"""Observes a stream, while the code that reads it sees no difference."""

from __future__ import annotations

import io
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, Protocol

import wrapt

from runspan._record.engine.endings import DropWatch

ENDS = (StopIteration, StopAsyncIteration)


class Reader(ABC):
    """Is told of each read of a stream. No method may raise, and `stop` may come again."""

    @abstractmethod
    def resume(self) -> None:
        """The stream's own code is about to run."""

    @abstractmethod
    def suspend(self) -> None:
        """Its code has stopped running."""

    @abstractmethod
    def event(self, event: Any) -> None:
        """The stream has yielded an item."""

    @abstractmethod
    def stop(self, cause: BaseException) -> None:
        """The stream is over. `cause` is one of `ENDS`, a `GeneratorExit`, or its failure."""

    def __enter__(self) -> None:
        self.resume()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.suspend()
        if error is not None:
            self.stop(error)


def is_stream(value: object) -> bool:
    kind = type(value)
    is_iterator = hasattr(kind, "__next__") or hasattr(kind, "__anext__")
    return is_iterator and not issubclass(kind, io.IOBase)


def relayed(generator: Any, reader: Reader) -> Any:
    """A real generator that relays `generator`, and closes it when it is closed itself."""
    return (_relay_async if hasattr(generator, "asend") else _relay)(generator, reader)


def _relay(inner: Generator[Any, Any, Any], reader: Reader) -> Generator[Any, Any, Any]:
    read = partial(inner.send, None)
    while True:
        try:
            with reader:
                item = read()
        except StopIteration as stop:
            return stop.value
        reader.event(item)
        try:
            read = partial(inner.send, (yield item))
        except GeneratorExit:
            with reader:
                inner.close()
                raise
        except BaseException as thrown:
            read = partial(inner.throw, thrown)


async def _relay_async(inner: AsyncGenerator[Any, Any], reader: Reader) -> AsyncGenerator[Any, Any]:
    # The loop must not see the inner generator, or it would close it while this one does.
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda generator: None)
    read: Awaitable[Any] = inner.asend(None)
    sys.set_asyncgen_hooks(*hooks)
    while True:
        try:
            with reader:
                item = await read
        except StopAsyncIteration:
            return
        reader.event(item)
        try:
            read = inner.asend((yield item))
        except GeneratorExit:
            with reader:
                await inner.aclose()
                raise
        except BaseException as thrown:
            read = inner.athrow(thrown)


def proxied(stream: Any, reader: Reader, opened_by: _Proxy | None = None) -> Any:
    """A proxy that keeps all the stream's members. If it is dropped, the stream has been left."""
    is_plain = hasattr(stream, "__iter__") or hasattr(stream, "__enter__")
    is_async = hasattr(stream, "__aiter__") or hasattr(stream, "__aenter__")
    kind = (_Both if is_plain else _Async) if is_async else _Plain
    return kind(stream, reader, opened_by)


class _Proxy(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """The base of the stream proxies. wrapt keeps members that start with `_self_` on the proxy."""

    def __init__(self, stream: Any, reader: Reader, opened_by: _Proxy | None) -> None:
        super().__init__(stream)
        self._self_reader = reader
        self._self_opened_by = opened_by  # the proxy whose `with` gave this one
        self._self_iterator: Any = None
        self._self_drop: DropWatch = (
            DropWatch(self, partial(reader.stop, GeneratorExit()))
            if opened_by is None
            else opened_by._self_drop
        )

    def _self_opened(self, stream: Any) -> Any:
        return self if stream is self.__wrapped__ else proxied(stream, self._self_reader, self)

    def _self_closed(self) -> None:
        if self._self_drop.may_close():
            self._self_reader.stop(GeneratorExit())


class _Plain(_Proxy):
    """The proxy of a stream that is read with `for` or opened with `with`."""

    def _self_read(self, read: Callable[..., Any], *arguments: Any) -> Any:
        with self._self_reader:
            event = read(*arguments)
        self._self_reader.event(event)
        return event

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        if self._self_iterator is None:
            self._self_iterator = iter(self.__wrapped__)
        return self._self_read(next, self._self_iterator)

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.__wrapped__, name)
        return partial(self._self_read, member) if name in ("send", "throw") else member

    def __enter__(self) -> Any:
        with self._self_reader:
            return self._self_opened(self.__wrapped__.__enter__())

    def __exit__(self, *exception: Any) -> Any:
        try:
            return self.__wrapped__.__exit__(*exception)
        finally:
            self._self_closed()

    def close(self) -> Any:
        try:
            return self.__wrapped__.close()
        finally:
            self._self_closed()


class _Async(_Proxy):
    """The proxy of a stream that is read with `async for` or opened with `async with`."""

    def __aiter__(self) -> Any:
        return self

    async def __anext__(self) -> Any:
        if self._self_iterator is None:
            self._self_iterator = aiter(self.__wrapped__)
        with self._self_reader:
            event = await anext(self._self_iterator)
        self._self_reader.event(event)
        return event

    async def __aenter__(self) -> Any:
        with self._self_reader:
            return self._self_opened(await self.__wrapped__.__aenter__())

    async def __aexit__(self, *exception: Any) -> Any:
        try:
            return await self.__wrapped__.__aexit__(*exception)
        finally:
            self._self_closed()

    async def aclose(self) -> Any:
        try:
            return await self.__wrapped__.aclose()
        finally:
            self._self_closed()


class _Both(_Plain, _Async):
    """The proxy of a stream that can be read in both ways."""


class Listener(Protocol):
    """What `watched` tells about a stream. A `ModelCall` is one. No method may raise."""

    def event(self, event: Any) -> None:
        """The stream has yielded an item."""

    def drained(self) -> None:
        """The stream has been read to its end."""

    def left(self) -> None:
        """The stream was closed or dropped before its end."""

    def fail(self, error: BaseException) -> None:
        """Reading the stream raised this exception."""


class _ListenerReader(Reader):
    """Passes a stream's reads on to a `Listener`."""

    def __init__(
        self,
        listener: Listener,
        reading: Callable[[], AbstractContextManager[Any]],
        each: Callable[[Any], Any] | None,
    ) -> None:
        self._listener, self._reading, self._each = listener, reading, each

    def resume(self) -> None:
        self._block = self._reading()
        self._block.__enter__()

    def suspend(self) -> None:
        self._block.__exit__(None, None, None)

    def event(self, event: Any) -> None:
        self._listener.event(event if self._each is None else self._each(event))

    def stop(self, cause: BaseException) -> None:
        if isinstance(cause, ENDS):
            self._listener.drained()
        elif isinstance(cause, GeneratorExit):
            self._listener.left()
        else:
            self._listener.fail(cause)


def watched(
    stream: Any,
    listener: Listener,
    *,
    reading: Callable[[], AbstractContextManager[Any]] | None = None,
    each: Callable[[Any], Any] | None = None,
) -> Any:
    """A proxy of the stream, plain or async, that tells `listener` of each event and the end.

    It also works in `with stream as s`. `reading()` gives a block to run each read in. `each` turns
    an item into the event that the listener gets, and must not raise.
    """
    if expect_stream := getattr(listener, "expect_stream", None):
        expect_stream()
    return proxied(stream, _ListenerReader(listener, reading or nullcontext, each))
