"""The SDK's batch processor, with a count of what it would drop in silence."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from time import monotonic

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

from runspan import forks
from runspan.export.guard import Guard

QUEUE_SPANS = 2048
_COOL_OFF_S = 30.0


class _Outlet(SpanExporter):
    """Counts the spans that leave the queue."""

    def __init__(self, guard: Guard, waits: bool) -> None:
        self._guard, self._waits = guard, waits
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self.queued = self._dropped = 0
        self.room = threading.Condition()
        self._failed_until = 0.0

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        try:
            self.report_drops()
            if self._waits and self.queued > len(spans) and monotonic() < self._failed_until:
                self._guard.losses.add(len(spans), "it had just failed")
                return SpanExportResult.FAILURE
            began = monotonic()
            result = self._guard.export(spans)
            if result is SpanExportResult.FAILURE and monotonic() - began > 1:
                self._failed_until = monotonic() + _COOL_OFF_S
            return result
        finally:
            with self.room:
                self.queued -= len(spans)
                self.room.notify_all()

    def drop(self) -> None:
        self._dropped += 1

    def report_drops(self) -> None:
        with self.room:
            dropped, self._dropped = self._dropped, 0
        if dropped:
            self._guard.losses.add(dropped, "the queue was full")

    def shutdown(self) -> None:
        self._guard.shutdown()


class Batcher(BatchSpanProcessor):
    """One that `waits`, as the command line's does, makes room instead of dropping a span."""

    def __init__(self, guard: Guard, waits: bool = False, delay_ms: int | None = None) -> None:
        size = os.environ.get("OTEL_BSP_MAX_QUEUE_SIZE", "").strip()
        self.losses = guard.losses
        self._most = int(size) if size.isdecimal() and int(size) else QUEUE_SPANS
        self._outlet, self._waits = _Outlet(guard, waits), waits
        self._lost_at_flush = 0
        self._stopped = False
        super().__init__(self._outlet, max(self._most, QUEUE_SPANS), delay_ms)

    def on_end(self, span: ReadableSpan) -> None:
        if not (span.context and span.context.trace_flags.sampled):
            return
        if self._stopped:
            self.losses.add(1, "the provider had been shut down")
            return
        outlet = self._outlet
        with outlet.room:
            while self._waits and outlet.queued >= max(self._most, QUEUE_SPANS):
                outlet.room.wait()
            if outlet.queued >= self._most and not self._waits:
                outlet.drop()
                return
            outlet.queued += 1
        super().on_end(span)

    def force_flush(self, timeout_millis: int | None = None) -> bool:
        """False if anything has been lost since the last flush."""
        flushed = super().force_flush(timeout_millis) is not False
        self._outlet.report_drops()
        before, self._lost_at_flush = self._lost_at_flush, self.losses.count
        return flushed and self.losses.count <= before

    def shutdown(self) -> None:
        if not self._stopped:
            self._stopped = True
            super().shutdown()  # type: ignore[no-untyped-call]
            self._outlet.report_drops()
            if self._outlet.queued:
                self.losses.add(self._outlet.queued, "shutting down took too long")
