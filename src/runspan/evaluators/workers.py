"""Runs plain and async functions a few at a time, on threads that never hold up an exit."""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_WAKES_S = 0.2  # On Windows, a wait with no end does not hear Ctrl-C.


def work_through(
    tasks: Iterable[T], do: Callable[[T], R], on_done: Callable[[T, R], object], workers: int
) -> None:
    """`do` must not raise. The workers call `on_done` in turn, so Ctrl-C never cuts it short."""
    waiting: SimpleQueue[T | None] = SimpleQueue()
    finished: SimpleQueue[Exception | None] = SimpleQueue()
    turn, stopped = threading.Lock(), threading.Event()

    def work() -> None:
        while (task := waiting.get()) is not None and not stopped.is_set():
            result = do(task)
            try:
                with turn:
                    if not stopped.is_set():
                        on_done(task, result)
                finished.put(None)
            except Exception as error:
                finished.put(error)

    def wait_for_one() -> None:
        while True:
            with suppress(Empty):
                if (error := finished.get(timeout=_WAKES_S)) is not None:
                    raise error
                return

    for _ in range(workers):
        _start(work)
    under_way = 0
    try:
        for task in tasks:
            waiting.put(task)
            if under_way < 4 * workers:
                under_way += 1
            else:
                wait_for_one()
        for _ in range(under_way):
            wait_for_one()
    finally:
        with turn:
            stopped.set()
        for _ in range(workers):
            waiting.put(None)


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
