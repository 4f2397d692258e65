"""Sends ended spans in batches, from a queue with a budget, and counts every one that is lost.

The SDK's own processor waits five seconds to send, drops in silence, has no limit in bytes, and
takes locks that a signal handler or a gevent worker can get stuck on.
"""

from __future__ import annotations

from collections import deque
from time import monotonic

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace.export import SpanExportResult

from runspan import forks
from runspan.delivery import exits
from runspan.delivery.waiting import Wakeup
from runspan.delivery.worker import Worker
from runspan.engine.context import untraced
from runspan.export.guard import Guard
from runspan.otel import variables
from runspan.traces.spans import span_bytes

QUEUE_SPANS = 2048
QUEUE_BYTES = 64 * 2**20
_BATCH_SPANS = 512
_BATCH_BYTES = 4 * 2**20
_DELAY_MS = 250
_COOL_OFF_S = 30.0
_LAST_CHANCE_S = 1.0


class Batcher(SpanProcessor):
    """One that `waits`, as an import's does, makes room instead of dropping a span."""

    def __init__(self, guard: Guard, *, waits: bool = False, most_spans: int | None = None) -> None:
        self.losses = guard.losses
        self._guard, self._waits = guard, waits
        self._most = most_spans or int(variables.read("OTEL_BSP_MAX_QUEUE_SIZE") or QUEUE_SPANS)
        batch = int(variables.read("OTEL_BSP_MAX_EXPORT_BATCH_SIZE") or _BATCH_SPANS)
        self._batch_spans = min(batch, self._most)
        self._delay_s = int(variables.read("OTEL_BSP_SCHEDULE_DELAY") or _DELAY_MS) / 1000
        self._worker = Worker()
        self._stops_at: float | None = None
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        """What was queued is the parent's to send."""
        self._queue: deque[tuple[ReadableSpan, int]] = deque()
        self._bytes = self._in_flight = self._dropped = self._lost_at_flush = 0
        self._scheduled = False
        self._due, self._room = Wakeup(), Wakeup()
        self._stalled_since: float | None = None
        self._failed_until = 0.0

    def on_end(self, span: ReadableSpan) -> None:
        if not (span.context and span.context.trace_flags.sampled):
            return
        if self._stops_at is not None:
            self.losses.add(1, "the provider had been shut down")
            return
        if (admitted := self._guard.admit(span)) is None:
            return
        span = admitted
        queue, size = self._queue, span_bytes(span)
        while queue and (len(queue) >= self._most or self._bytes + size > QUEUE_BYTES):
            if not self._waits:
                self._dropped += 1
                return
            self._room.wait(0.1)
        self._bytes += size
        queue.append((span, size))
        if len(queue) >= self._batch_spans or self._bytes >= _BATCH_BYTES:
            self._due.wake()
        if not self._scheduled:
            self._scheduled = True
            self._worker.submit(self._send_when_due)

    def _send_when_due(self) -> None:
        self._due.wait(self._delay_s)
        self._scheduled = False
        self._send_queued()

    def _send_queued(self) -> None:
        """Sends what is queued now. Whoever queues more has that sent."""
        self._due.wait(0)
        left = len(self._queue)
        while left > 0 and self._queue and monotonic() < (self._stops_at or float("inf")):
            batch = self._take_batch()
            left -= len(batch)
            self._send(batch)
        self._report_drops()

    def _take_batch(self) -> list[ReadableSpan]:
        queue, batch, taken_bytes = self._queue, list[ReadableSpan](), 0
        while queue and len(batch) < self._batch_spans and taken_bytes < _BATCH_BYTES:
            span, size = queue.popleft()
            batch.append(span)
            taken_bytes += size
        self._bytes = self._bytes - taken_bytes if queue else 0
        self._in_flight = len(batch)
        self._room.wake()
        return batch

    def _send(self, batch: list[ReadableSpan]) -> None:
        began = monotonic()
        self._stalled_since = self._stalled_since or began
        try:
            if self._waits and self._queue and began < self._failed_until:
                self.losses.add(len(batch), "it had just failed")
                return
            with untraced():
                failed = self._guard.send(batch) is SpanExportResult.FAILURE
        except Exception as error:
            self.losses.add(len(batch), type(error).__name__)
        else:
            if failed and monotonic() - began > 1:
                self._failed_until = monotonic() + _COOL_OFF_S
            else:
                self._stalled_since = None
        finally:
            self._in_flight = 0

    def _report_drops(self) -> None:
        if dropped := self._dropped:
            self._dropped -= dropped
            self.losses.add(dropped, "the queue was full")

    def _flush(self, deadline: float) -> bool:
        if not (self._queue or self._in_flight or self._stalled_since):
            return True
        self._due.wake()
        job = self._worker.run(self._send_queued)
        self._due.wake()
        return job.wait(deadline)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """False if it took too long, or if anything has been lost since the last flush."""
        flushed = self._flush(monotonic() + (timeout_millis or 0) / 1000)
        self._report_drops()
        before, self._lost_at_flush = self._lost_at_flush, self.losses.count
        return flushed and self.losses.count <= before

    def shutdown(self) -> None:
        """A destination that has been silent has had that time already, and gets no more."""
        if self._stops_at is not None:
            return
        patience_ends = (self._stalled_since or monotonic()) + exits.DEADLINE_S
        self._stops_at = max(min(exits.deadline(), patience_ends), monotonic() + _LAST_CHANCE_S)
        self._flush(self._stops_at)
        self._report_drops()
        if unsent := len(self._queue) + self._in_flight:
            self.losses.add(unsent, self.losses.cause or "it did not answer in time")
        self.losses.closed = bool(self._in_flight)
        self._queue.clear()
        self._guard.shutdown()
