"""Keeps long content from costing a whole batch on a provider of the user's own.

The SDK batches 512 spans whatever their size, and receivers refuse a request over 4 MiB. So once a
batch may hold half of that, further large spans wait, unended, until the provider has been flushed.
They keep their true end times.
"""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic

from opentelemetry.trace import Span

from runspan._core.faults import Reporter
from runspan._send.queue.items import Batching, Item
from runspan._send.queue.ledger import Ledger
from runspan._send.queue.outbox import Outbox

_BATCH_BYTES = 2 * 2**20
_SMALL_SPAN_BYTES = 2048  # A batch of these is 1 MiB.
_MOMENT_S = 0.1


class Pacer:
    """Ends spans at once or, after much content, only when the provider has been flushed."""

    def __init__(self, flush: Callable[[], object], report: Reporter) -> None:
        self._flush = flush
        self._ledger = Ledger("the provider", report, what="spans")
        self._outbox = Outbox(self._end_batch, Batching(bytes=_BATCH_BYTES, delay_s=0))
        self._unflushed = 0
        self._flushes_at_once = True

    def end(self, span: Span, time_ns: int, size: int) -> None:
        """Ends the span now or soon. `size` is about the bytes of its content."""
        if size > _SMALL_SPAN_BYTES:
            is_held = self._unflushed + size > _BATCH_BYTES or self._ledger.stats().pending
            if is_held and self._unflushed and self._outbox.has_room(size):
                self._hold(span, time_ns, size)
                return
            self._unflushed += size
        span.end(time_ns)

    def _hold(self, span: Span, time_ns: int, size: int) -> None:
        self._ledger.emitted += 1
        self._outbox.put(Item(span, size, self._ledger, time_ns=time_ns))
        # A provider with no batches flushes at once, and its spans should not be late.
        if self._flushes_at_once:
            self._flushes_at_once = self._outbox.flush(monotonic() + _MOMENT_S)

    def _end_batch(self, batch: list[Item]) -> None:
        self._flush()
        self._unflushed = sum(item.size for item in batch)
        for item in batch:
            item.data.end(item.time_ns)

    def flush(self, deadline: float) -> bool:
        return self._outbox.flush(deadline)
