"""A thread that runs jobs in order, and exists only while there are some."""

from __future__ import annotations

import _thread
import sys
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from runspan._core import forks
from runspan._send.queue.waiting import Wakeup, remaining

IDLE_S = 5.0


class Job:
    """A piece of work that one thread can wait for. It fails if it raises or returns False."""

    def __init__(self, work: Callable[[], object]) -> None:
        self._work = work
        self._wakeup = Wakeup()
        self._done = self._ok = False

    def __call__(self) -> None:
        try:
            self._ok = self._work() is not False
        finally:
            self._done = True
            self._wakeup.wake()

    def wait(self, deadline: float) -> bool:
        """Whether the job has succeeded by the deadline."""
        return (self._done or self._wakeup.wait(remaining(deadline))) and self._ok


class Worker:
    """Runs jobs in order on one thread, which ends after `idle_s` without work.

    Jobs must not raise. A stuck job cannot keep the process from exiting.
    """

    def __init__(self, *, idle_s: float = IDLE_S) -> None:
        self._idle_s = idle_s
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._jobs: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()
        self._wakeup = Wakeup()
        # Only the thread that pops this token runs jobs. A list's `pop` needs no lock.
        self._runner_token = [True]
        self._loop: Any = None

    def submit(self, job: Callable[..., object], *arguments: object) -> None:
        """Queues a job. It runs on the caller's thread if no thread can be started."""
        self._jobs.append((job, arguments))
        if not self._wake():
            self._serve(0)

    def try_submit(self, job: Callable[[], object]) -> bool:
        """Queues a job, or returns False and drops it if no thread can be started."""
        self._jobs.append((job, ()))
        if not (has_thread := self._wake()):
            self._jobs.clear()
        return has_thread

    def run(self, work: Callable[[], object]) -> Job:
        """Queues `work`, and returns a job to wait for."""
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

    def _take_token(self) -> bool:
        try:
            return bool(self._runner_token) and self._runner_token.pop()
        except IndexError:
            return False

    def _wake(self) -> bool:
        """Wakes or starts the thread, and returns False if none can be started.

        It avoids `threading.Thread`, which takes locks that a finaliser or a signal handler must
        not.
        """
        if not self._runner_token:
            self._wakeup.wake()
            return True
        try:
            _thread.start_new_thread(self._serve, (self._idle_s,))
        except RuntimeError:  # The interpreter is exiting, or the system has no thread to give.
            return False
        return not sys.is_finalizing()

    def _serve(self, idle_s: float) -> None:
        if not self._take_token():
            return
        jobs = self._jobs
        while True:
            while jobs:
                job, arguments = jobs.popleft()
                job(*arguments)
                del job, arguments
            if not self._wakeup.wait(idle_s):
                self._runner_token.append(True)
                if not (jobs and self._take_token()):
                    return


def in_background(work: Callable[[], object]) -> Job:
    """Runs `work` on a thread of its own."""
    return Worker(idle_s=0).run(work)
