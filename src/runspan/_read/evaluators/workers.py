"""Runs plain and async functions a few at a time, on threads that never hold up an exit."""

from __future__ import annotations

import asyncio
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Iterable
from concurrent import futures
from contextlib import suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_WAKES_S = 0.1  # On Windows, a wait with no end does not hear Ctrl-C.
_QUEUED_PER_WORKER = 4
_BLOCKED_S = 0.05


class Workers(Generic[T, R]):
    """Does tasks on threads, and gives up on any that takes longer than `timeout_s`.

    `do` must not raise. `on_done` gets each result, or None after a timeout. Its calls never
    overlap, and Ctrl-C never cuts one short.
    """

    def __init__(
        self, do: Callable[[T], R], on_done: Callable[[T, R | None], object], timeout_s: float
    ) -> None:
        self._do, self._on_done, self._timeout_s = do, on_done, timeout_s
        self._waiting: SimpleQueue[T | None] = SimpleQueue()
        self._finished: SimpleQueue[Exception | None] = SimpleQueue()
        self._running: dict[object, tuple[T, float]] = {}  # each worker's task and its deadline
        self._lock = threading.Lock()
        self._is_stopped = False

    def work_through(self, tasks: Iterable[T], count: int) -> None:
        """Returns when `count` workers have done all the tasks."""
        for _ in range(count):
            _start(self._work)
        under_way = 0
        try:
            for task in tasks:
                self._waiting.put(task)
                if under_way < _QUEUED_PER_WORKER * count:
                    under_way += 1
                else:
                    self._wait_for_one()
            for _ in range(under_way):
                self._wait_for_one()
        finally:
            with self._lock:
                self._is_stopped = True
            for _ in range(count):
                self._waiting.put(None)

    def _work(self) -> None:
        worker = object()
        while (task := self._waiting.get()) is not None and not self._is_stopped:
            self._running[worker] = task, monotonic() + self._timeout_s
            result = self._do(task)
            if self._running.pop(worker, None) is None:
                return  # The task timed out, and another worker has taken this one's place.
            self._finish(task, result)

    def _finish(self, task: T, result: R | None) -> None:
        try:
            with self._lock:
                if not self._is_stopped:
                    self._on_done(task, result)
            self._finished.put(None)
        except Exception as error:
            self._finished.put(error)

    def _wait_for_one(self) -> None:
        """Waits until a task has finished, and raises what `on_done` raised."""
        while True:
            self._replace_stuck_workers()
            with suppress(Empty):
                if (error := self._finished.get(timeout=_WAKES_S)) is not None:
                    raise error
                return

    def _replace_stuck_workers(self) -> None:
        """Starts a new worker for each one whose task has run out of time."""
        for worker, (_, deadline) in self._running.copy().items():
            if deadline < monotonic() and (stuck := self._running.pop(worker, None)):
                _start(self._take_over, stuck[0])

    def _take_over(self, task: T) -> None:
        self._finish(task, None)
        self._work()


def _start(function: Callable[..., object], *arguments: object) -> None:
    run, name = copy_context().run, "runspan judge"
    threading.Thread(target=run, args=[function, *arguments], name=name, daemon=True).start()


# An async client works only on the loop that it first ran on, so a process keeps one loop.
_loops: dict[int, asyncio.AbstractEventLoop] = {}
_loops_lock = threading.Lock()


def awaited(value: Any, timeout_s: float) -> Any:
    """The result of an awaitable, which is cancelled after `timeout_s`. Other values pass."""
    if not inspect.isawaitable(value):
        return value
    loop = _loop()
    future = asyncio.run_coroutine_threadsafe(_outcome_of(value), loop)
    if not futures.wait([future], min(timeout_s, threading.TIMEOUT_MAX)).done:
        future.cancel()
        _drop_if_blocked(loop)
        raise TimeoutError(f"it took longer than {timeout_s:g} s")
    result, error = future.result()
    if error is not None:
        raise error
    return result


def _loop() -> asyncio.AbstractEventLoop:
    with _loops_lock:
        if (loop := _loops.get(os.getpid())) is None:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            _start(loop.run_forever)
        return loop


def _drop_if_blocked(loop: asyncio.AbstractEventLoop) -> None:
    """Lets later judges have a new loop, if a blocking call holds this one."""
    with _loops_lock:
        loop.call_soon_threadsafe((answered := threading.Event()).set)
        if not answered.wait(_BLOCKED_S) and _loops.get(os.getpid()) is loop:
            del _loops[os.getpid()]


async def _outcome_of(awaitable: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    try:
        return await awaitable, None
    except BaseException as error:  # `SystemExit` would stop the loop for everyone.
        return None, error
