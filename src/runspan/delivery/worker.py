"""A thread that runs jobs in order, and exists only while there are some."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any

from runspan import forks

IDLE_S = 5.0


class Job:
    """Something to wait for. It succeeds unless it raises or returns False."""

    def __init__(self, work: Callable[[], object]) -> None:
        self._work = work
        self._done = threading.Event()
        self._ok = False

    def __call__(self) -> None:
        try:
            self._ok = self._work() is not False
        finally:
            self._done.set()

    def wait(self, deadline: float) -> bool:
        return self._done.wait(remaining(deadline)) and self._ok


def remaining(deadline: float) -> float:
    return min(max(deadline - monotonic(), 0), threading.TIMEOUT_MAX)


class Worker:
    """Jobs must not raise. The thread is a daemon, so a stuck job cannot hold the process."""

    def __init__(self, name: str) -> None:
        self._name = f"runspan {name}"
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[..., object], tuple[Any, ...]]] = SimpleQueue()
        self._lock = threading.RLock()
        self._running = False
        self._loop: Any = None

    def submit(self, job: Callable[..., object], *arguments: object) -> None:
        self._jobs.put((job, arguments))
        if not self._running:
            self._start()

    def run(self, work: Callable[[], object]) -> Job:
        job = Job(work)
        self.submit(job)
        return job

    def finish(self, result: object) -> object:
        """Awaits a job's result if need be, on a loop that is the worker's own."""
        if not isinstance(result, Awaitable):
            return result
        import asyncio

        if self._loop is None:
            self._loop = asyncio.new_event_loop()
        return self._loop.run_until_complete(result)

    def close_loop(self) -> None:
        if self._loop is not None:
            self._loop.close()
            self._loop = None

    def _start(self) -> None:
        with self._lock:
            if self._running:
                return
            self._running = True
        try:
            threading.Thread(
                target=self._serve, args=(IDLE_S,), name=self._name, daemon=True
            ).start()
        except RuntimeError:  # The interpreter is exiting, or the system has no thread to give.
            self._serve(0)

    def _serve(self, idle_s: float) -> None:
        while True:
            try:
                job, arguments = self._jobs.get(timeout=idle_s)
            except Empty:
                with self._lock:
                    self._running = False
                    if self._jobs.empty():
                        return
                    self._running = True
            else:
                job(*arguments)
                del job, arguments
