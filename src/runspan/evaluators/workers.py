"""Runs plain and async functions a few at a time, on threads that never hold up an exit."""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_WAKES_S = 0.2  # On Windows, a wait with no end does not hear Ctrl-C.


def work_through(
    tasks: Iterable[T], do: Callable[[T], R], on_done: Callable[[T, R], object], workers: int
) -> None:
    """`do` must not raise. `on_done` runs in this thread, after Ctrl-C too for what is done."""
    waiting: SimpleQueue[T | None] = SimpleQueue()
    done: SimpleQueue[tuple[T, R]] = SimpleQueue()
    stopped = threading.Event()

    def work() -> None:
        while (task := waiting.get()) is not None and not stopped.is_set():
            done.put((task, do(task)))

    def take_result() -> None:
        while True:
            try:
                result = done.get(timeout=_WAKES_S)
            except Empty:
                continue
            on_done(*result)
            return

    for _ in range(workers):
        _start(work)
    under_way = 0
    try:
        for task in tasks:
            waiting.put(task)
            under_way += 1
            while under_way > 4 * workers or not done.empty():
                take_result()
                under_way -= 1
        for _ in range(under_way):
            take_result()
    finally:
        stopped.set()
        for _ in range(workers):
            waiting.put(None)
        while not done.empty():
            take_result()


def _start(function: Callable[[], object]) -> None:
    name = "runspan judge"
    threading.Thread(target=copy_context().run, args=[function], name=name, daemon=True).start()


@contextmanager
def one_loop() -> Iterator[Callable[[Any], Any]]:
    """Gives a function that awaits what it can. Async clients need the loop to stay the same."""
    loop = asyncio.new_event_loop()

    def serve() -> None:
        loop.run_forever()
        loop.close()

    async def outcome_of(awaitable: Awaitable[Any]) -> tuple[Any, BaseException | None]:
        try:
            return await awaitable, None
        except BaseException as error:  # `SystemExit` would stop the loop for everyone.
            return None, error

    def awaited(value: Any) -> Any:
        if not inspect.isawaitable(value):
            return value
        result, error = asyncio.run_coroutine_threadsafe(outcome_of(value), loop).result()
        if error is not None:
            raise error
        return result

    _start(serve)
    try:
        yield awaited
    finally:
        loop.call_soon_threadsafe(loop.stop)
