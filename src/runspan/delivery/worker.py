"""A thread that runs jobs in order, and exists only while there are some."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from runspan import forks
from runspan.delivery.waiting import Bell, remaining

IDLE_S = 5.0


class Job:
    """Something for one thread to wait for. It succeeds unless it raises or returns False."""

    def __init__(self, work: Callable[[], object]) -> None:
        self._work = work
        self._bell = Bell()
        self._done = self._ok = False

    def __call__(self) -> None:
        try:
            self._ok = self._work() is not False
        finally:
            self._done = True
            self._bell.ring()

    def wait(self, deadline: float) -> bool:
        return (self._done or self._bell.wait(remaining(deadline))) and self._ok


class Worker:
    """Jobs must not raise. The thread is a daemon, so a stuck job cannot hold the process."""

    def __init__(self, name: str) -> None:
        self._name = f"runspan {name}"
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._jobs: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()
        self._bell = Bell()
        self._vacancy = [True]  # Whoever takes it runs the jobs. A list's `pop` needs no lock.
        self._loop: Any = None

    def submit(self, job: Callable[..., object], *arguments: object) -> None:
        self._jobs.append((job, arguments))
        if self._take_vacancy():
            self._start()
        else:
            self._bell.ring()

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

    def _take_vacancy(self) -> bool:
        try:
            return bool(self._vacancy) and self._vacancy.pop()
        except IndexError:
            return False

    def _start(self) -> None:
        thread = threading.Thread(target=self._serve, args=(IDLE_S,), name=self._name, daemon=True)
        try:
            thread.start()
        except RuntimeError:  # The interpreter is exiting, or the system has no thread to give.
            self._serve(0)

    def _serve(self, idle_s: float) -> None:
        jobs = self._jobs
        while True:
            while jobs:
                job, arguments = jobs.popleft()
                job(*arguments)
                del job, arguments
            if not self._bell.wait(idle_s):
                self._vacancy.append(True)
                if not (jobs and self._take_vacancy()):
                    return
