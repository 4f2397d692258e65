"""Delivers events to one sink, with its queue, its time-out, and its flush and stop."""

from __future__ import annotations

import importlib
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

from runspan._core import forks
from runspan._core.events import Ended, Envelope
from runspan._core.faults import raise_if_signalled
from runspan._send.delivery import users
from runspan._send.delivery.buffered import BufferedSink
from runspan._send.delivery.settings import Settings, Sink
from runspan._send.queue.ledger import Ledger, SinkError
from runspan._send.queue.waiting import LateLock
from runspan._send.queue.worker import Job, Worker

if TYPE_CHECKING:
    from concurrent.futures import Future


class Channel:
    """The queue in front of one sink.

    The hub calls `offer` under its lock, which fixes the order of events. It then calls `follow_up`
    outside the lock, which delivers them.
    """

    def __init__(self, sink: Sink, settings: Settings, ledger: Ledger) -> None:
        self.sink = sink
        self.settings = settings
        self.ledger = ledger
        self.key = users.key_of(sink)
        self.scopes = 0  # open scopes that were given this sink
        self._inline = settings.detach == "inline"
        self._buffered = sink if isinstance(sink, BufferedSink) else None
        takes_scores = settings.kinds is None or "score" in settings.kinds
        self.carries_scores = takes_scores and getattr(
            self._buffered, "_replaces_score_spans", False
        )
        self._keeps_run_ends = getattr(sink, "keeps_run_ends", False) is True
        if hasattr(type(sink), "_count_on"):
            sink._count_on(ledger)  # type: ignore[attr-defined]
        self._worker = Worker()
        if not self._inline:  # Now, because a fork during another thread's import would hang.
            importlib.import_module("asyncio")
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._queue: deque[tuple[Envelope, Future[object] | None]] = deque()
        self._delivery_lock = LateLock()
        self._thread: int | None = None
        self._busy_since = 0.0
        self._suspended = self._scheduled = self._flush_due = False

    def offer(self, envelope: Envelope) -> Any:
        """Queues the envelope. Returns the reason if it is dropped, or else its future, if any."""
        self.ledger.emitted += 1
        busy_since, queue, settings = self._busy_since, self._queue, self.settings
        refusal = None
        if busy_since and (self._suspended or monotonic() - busy_since > settings.timeout):
            refusal = "suspended"
        elif len(queue) >= settings.queue_size:
            refusal = "queue_full"
        if refusal and not (self._keeps_run_ends and self._is_run_end_with_room(envelope)):
            return refusal
        future = _new_future() if settings.on_handle else None
        queue.append((envelope, future))
        return future

    def _is_run_end_with_room(self, envelope: Envelope) -> bool:
        """Whether the event ends a run, and fits the extra room kept for such events."""
        room = len(self._queue) < 16 * self.settings.queue_size
        return room and envelope.root and type(envelope.event) is Ended

    def follow_up(self, envelope: Envelope, offered: Any) -> None:
        """Acts on what `offer` returned: counts a drop, or has the queue delivered."""
        if type(offered) is str:
            self._dropped(envelope, offered)
            return
        if offered is not None:
            self._hand_over(offered)
        if self._inline:
            self._drain(self.settings.timeout)
        elif not self._scheduled:
            self._scheduled = True
            self._worker.submit(self._drain_queued)

    def _dropped(self, envelope: Envelope, reason: str) -> None:
        if reason == "suspended" and not self._suspended:
            self._suspended = True
            late = (
                f"a delivery passed {self.settings.timeout} s; it is suspended until that returns"
            )
            self.ledger.failed(SinkError(late), envelope.run_id)
        self._lose(envelope, reason)
        if self.settings.on_handle:
            future = _new_future()
            future.set_exception(SinkError(f"the event was dropped: {reason}"))
            self._hand_over(future)

    def _lose(self, envelope: Envelope, reason: str) -> None:
        self.ledger.dropped(envelope.run_id, reason)
        if self._buffered:
            self._buffered._lost(1)

    def _hand_over(self, future: Future[object]) -> None:
        """Gives the event's future to the user's `on_handle`."""
        try:
            self.settings.on_handle(future)  # type: ignore[misc]
        except Exception as error:
            raise_if_signalled(error)
            self.ledger.failed(error)

    def _drain_queued(self) -> None:
        self._scheduled = False
        self._drain(-1)

    def _drain(self, wait_s: float) -> None:
        """Delivers the events that are queued now. Each caller delivers its own later events.

        `wait_s` is how long to wait for another thread that is delivering. The worker passes -1,
        which means no limit.
        """
        thread, lock = threading.get_ident(), self._delivery_lock.lock
        # A sink that emits finds its own thread here, and gets that event after the present one.
        if self._thread == thread or not lock.acquire(timeout=wait_s):
            return
        self._thread, queue = thread, self._queue
        try:
            for _ in range(self.settings.queue_size if self._inline else len(queue)):
                if not queue or (wait_s >= 0 and not self._inline):
                    break
                self._deliver(*queue.popleft(), on_worker=wait_s < 0)
        finally:
            self._thread = None
            lock.release()

    def _deliver(self, envelope: Envelope, future: Future[object] | None, on_worker: bool) -> None:
        if self._buffered and future is None:
            self._buffered._accept(envelope, self.ledger)
        else:
            self._call(self.sink, envelope, envelope, future, on_worker)

    def _call(
        self, call: Any, argument: Any, envelope: Envelope, future: Any, on_worker: bool
    ) -> None:
        """Runs `call(argument)` as the delivery of `envelope`, and counts how that went."""
        self._busy_since = monotonic()
        try:
            result = call(argument)
            if result is not None and isinstance(result, Awaitable):
                if not on_worker:  # The sink returned an awaitable, so it needs the worker.
                    self._inline = False
                    self._worker.submit(self._call, lambda r: r, result, envelope, future, True)
                    self._worker.submit(self._drain_queued)
                    return
                result = self._worker.finish(result)
        except BaseException as error:
            self._lose(envelope, "error")
            self.ledger.failed(error, envelope.run_id)
            if future:
                future.set_exception(error)
            if isinstance(error, KeyboardInterrupt | SystemExit) and not on_worker:
                raise
            raise_if_signalled(error)
        else:
            self.ledger.delivered()
            if future:
                future.set_result(result)
        finally:
            self._busy_since, self._suspended = 0.0, False

    def flush(self, deadline: float, *, is_last: bool = False) -> Job:
        """Starts a flush of what has been accepted."""
        is_interrupted = self._thread == threading.get_ident()  # by a signal, or by its own sink
        if not (is_interrupted or self._has_nothing_to_flush()):
            return self._worker.run(partial(self._flush, deadline, is_last=is_last))
        job = Job(lambda: not is_interrupted)
        job()
        return job

    def _has_nothing_to_flush(self) -> bool:
        return self._inline and not (self._queue or self._busy_since or hasattr(self.sink, "flush"))

    def run_ended(self, deadline: float) -> None:
        """Flushes the sink at a run's end, and waits for that if its `flush_on` says so."""
        emitting = self._thread == threading.get_ident()
        if self.settings.flush_on == "run_end_wait" and not (self._suspended or emitting):
            self.flush(deadline).wait(deadline)
        elif not self._flush_due:
            self._flush_due = True
            self._worker.submit(self._flush)

    def _flush(self, deadline: float | None = None, *, is_last: bool = False) -> bool:
        self._flush_due = False
        self._drain(-1)
        if self._buffered is None or deadline is None:
            return self._call_method("flush")
        return self._buffered._outbox.flush(deadline, is_last=is_last)

    def give_up(self) -> None:
        """Counts what is still waiting as lost, once the time for closing is over."""
        if self._buffered:
            self._buffered._outbox.give_up(self.ledger)

    def retire(self, then: Callable[[Channel], object]) -> None:
        """Calls `then` once the sink has all that was accepted for it."""
        if self._has_nothing_to_flush():
            then(self)
            return
        for job in (self._flush, self._worker.close_loop, lambda: then(self)):
            self._worker.submit(job)

    def stop(self) -> Job | None:
        """Releases the sink, and starts a job that stops it if nothing else uses it."""
        last = users.release(self.sink) and hasattr(self.sink, "stop")
        if self._inline and not last:
            return None

        def stop() -> bool:
            stopped = not (last and users.first_stop(self.sink)) or self._call_method("stop")
            self._worker.close_loop()
            return stopped

        return self._worker.run(stop)

    def _call_method(self, name: str) -> bool:
        """Calls the sink's `flush` or `stop`, if it has one. False if that failed."""
        try:
            member = getattr(self.sink, name, None)
            return member is None or self._worker.finish(member()) is not False
        except BaseException as error:
            self.ledger.failed(error)
            return False


def _new_future() -> Future[object]:
    from concurrent.futures import Future

    future: Future[object] = Future()
    future.set_running_or_notify_cancel()
    return future
