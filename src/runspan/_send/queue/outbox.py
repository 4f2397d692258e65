"""The one queue. It keeps an item until that is accepted, refused for good, or out of time.

To put an item takes no lock, and waits only where `room_wait_s` allows. So it is safe in a
finaliser, in a signal handler and under gevent. One batch is in flight at a time, oldest first,
from a thread of the outbox's own.
"""

from __future__ import annotations

import sys
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from math import inf
from time import monotonic

from runspan._core import forks
from runspan._core.conventions.suppression import untraced
from runspan._core.randomness import random_bits
from runspan._send.queue.exits import is_exiting, process
from runspan._send.queue.items import (
    ANSWER_TIMEOUTS,
    OVERHEAD_BYTES,
    Batching,
    Item,
    Receipt,
    Send,
    TooLarge,
    Unanswered,
    Unavailable,
)
from runspan._send.queue.ledger import Ledger, describe
from runspan._send.queue.waiting import Wakeup
from runspan._send.queue.worker import Worker

EARLY_ITEM_S = 600.0  # how long an item is tried again that its destination is not ready for
_FIRST_PAUSE_S = 0.25
_LONGEST_PAUSE_S = 5.0
_HURRIED_PAUSE_S = 0.5  # while someone waits for a flush
_JITTER = 0.4
_LAST_CHANCE_S = 1.0
_SMALL_BATCH_BYTES = 32 * 1024


@dataclass(slots=True)
class _DeferredItem:
    """An item that waits by itself, while those behind it go on."""

    since: float
    cause: str | None = None  # None while it is held
    due: float = 0.0
    is_queued: bool = False
    has_outlasted_a_flush: bool = False


class Outbox:
    """Queues items, sends them in batches, and retries while the destination is unavailable.

    A wait that is not `is_patient` gives up once the destination has been failing for `patience_s`.
    `on_loss` is called with the number of items each time that some are lost.
    """

    def __init__(
        self,
        send: Send,
        batching: Batching,
        *,
        patience_s: float = 10.0,
        on_loss: Callable[[int], object] = bool,
    ) -> None:
        self._send, self._batching = send, batching
        self._patience_s, self._on_loss = patience_s, on_loss
        self._batch_bytes = self._most_bytes = batching.bytes
        self.most_items = batching.items
        self._worker = Worker()
        self._numbers = count(1)
        self.is_closed = False
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        """Forgets what is queued, because the parent process will send it."""
        self._queue: deque[Item] = deque()
        self._deferred: dict[Item, _DeferredItem] = {}
        self._bytes = 0
        self._wakeup = Wakeup()
        self._waiters: list[Wakeup] = []
        self._is_serving = False
        self._gather_until = self._retry_at = self._throttled_until = self._pause_s = 0.0
        self._failing_since: float | None = None
        self._failure: str | None = None
        self._stuck_at = 0.0  # the number of an item that a full queue has waited for in vain

    # For the code that records

    @property
    def is_behind(self) -> bool:
        """Whether an eighth of the queue's room is in use."""
        limits = self._batching
        return (
            self._bytes > limits.queue_bytes / 8
            or len(self._queue) > (limits.queue_items or inf) / 8
        )

    def has_room(self, size: int) -> bool:
        limits, waiting = self._batching, len(self._queue) + len(self._deferred)
        fits = self._bytes + size + OVERHEAD_BYTES <= limits.queue_bytes
        return not waiting or (fits and waiting < (limits.queue_items or inf))

    def put(self, item: Item) -> None:
        """Queues an item, or counts it as dropped. Its ledger must have counted it as emitted."""
        if self.is_closed or not (self.has_room(item.size) or self._gets_room(item.size)):
            if self.is_closed:
                item.ledger.dropped(item.run_id, "stopped")
            else:
                cause = f"the queue was full: {self._failure}" if self._failure else None
                item.ledger.dropped(item.run_id, "queue_full", cause)
            self._on_loss(1)
            return
        item.number = next(self._numbers)
        self._bytes += item.size + OVERHEAD_BYTES
        self._queue.append(item)
        if not self._is_serving:
            self._is_serving = True
            process.note_recording()
            self._gather_until = monotonic() + self._batching.delay_s
            if not self._worker.try_submit(self._serve):  # A flush will send it.
                self._is_serving = False
        elif self._gather_until and self._has_a_full_batch():
            self._gather_until = 0.0
            self._wakeup.wake()

    def _gets_room(self, size: int) -> bool:
        """Waits for room while batches keep leaving. A stuck batch is waited for only once."""
        while not self.has_room(size):
            oldest, wait_s = self._oldest_number(), self._batching.room_wait_s
            if not wait_s or oldest == self._stuck_at:
                return False
            if oldest == inf:  # It has been emptied since.
                break
            if not self._wait(partial(self._has_left, oldest), monotonic() + wait_s):
                self._stuck_at = oldest
        return not self.is_closed

    def _has_left(self, number: float) -> bool:
        """Whether every item up to this number has left the queue."""
        return self._oldest_number() > number

    def _has_a_full_batch(self) -> bool:
        most = min(self.most_items, (self._batching.queue_items or inf) / 2)
        return len(self._queue) >= most or self._bytes >= self._batch_bytes

    # For callers that wait

    def make_room(self, size: int) -> None:
        """Waits until an item fits, as an import may, unless the destination keeps failing."""
        if not self.has_room(size):
            self._wait(lambda: self.has_room(size), inf, is_patient=False)

    def flush(self, deadline: float, *, is_patient: bool = True, is_last: bool = False) -> bool:
        """Waits for the items that have been put so far. False if some are still waiting.

        An item that has been deferred through one whole flush gets one more try from each later
        flush, and holds up none but the last.
        """
        for wait in list(self._deferred.values()):
            wait.due = 0.0
        newest = next(self._numbers)

        def waits() -> list[_DeferredItem]:
            return [wait for item, wait in list(self._deferred.items()) if item.number < newest]

        def is_awaited(wait: _DeferredItem) -> bool:
            has_time = wait.cause is not None and (is_last or not wait.has_outlasted_a_flush)
            return has_time or wait.is_queued or not wait.due

        def is_done() -> bool:
            return self._has_left(newest) and not any(map(is_awaited, waits()))

        in_time = self._wait(is_done, deadline, is_patient=is_patient)
        early = [wait for wait in waits() if wait.cause is not None]
        for wait in early:
            wait.has_outlasted_a_flush = True
        return in_time and not early

    def _oldest_number(self) -> float:
        try:
            return self._queue[0].number
        except IndexError:
            return inf

    def _wait(
        self, is_done: Callable[[], bool], deadline: float, *, is_patient: bool = True
    ) -> bool:
        """Hurries the sender and waits for `is_done()`. False if the deadline came first."""
        if is_done():
            return True
        began, waiter = monotonic(), Wakeup()
        self._waiters.append(waiter)
        self._retry_at = 0.0
        has_thread = self._worker.try_submit(self._serve)
        self._wakeup.wake()
        try:
            while not is_done():
                limit = deadline if is_patient else min(deadline, self._patience_ends(began))
                if max(monotonic(), self._throttled_until) >= limit:
                    return False
                pause_s = 0.1 if has_thread else self._advance()
                waiter.wait(max(min(pause_s or 0, limit - monotonic()), 0))
            return True
        finally:
            self._waiters.remove(waiter)

    def _patience_ends(self, began: float) -> float:
        """The time at which an impatient wait that `began` then gives up."""
        if (since := self._failing_since) is None:
            return inf
        patience_s = self._patience_s if self._failure else self._patience_s * ANSWER_TIMEOUTS
        if self._failure and is_exiting() and process.is_worker():  # Its pool is waiting for it.
            patience_s = _LAST_CHANCE_S
        ends = max(since, self._throttled_until) + patience_s
        return max(ends, began + _LAST_CHANCE_S) if self.is_closed else ends

    def close(self, deadline: float, *, is_patient: bool = True) -> None:
        """Takes no more, and counts as lost what could not be sent in time."""
        self.is_closed = True
        self.flush(deadline, is_patient=is_patient, is_last=True)
        self.give_up()

    def give_up(self, ledger: Ledger | None = None) -> None:
        """Counts what is still waiting as lost: all of it, or that of one ledger."""
        by_cause: dict[str, list[Item]] = {}
        for item in [*self._deferred, *self._queue]:
            if ledger in (None, item.ledger):
                own = getattr(self._deferred.get(item), "cause", None)
                cause = (
                    self._failure
                    or own
                    or "it did not answer in time, though they may have arrived"
                )
                by_cause.setdefault(cause, []).append(item)
        for cause, items in by_cause.items():
            self._settle(items, cause)
        self._wakeup.wake()

    # On the outbox's thread

    def _serve(self) -> None:
        """Sends batches until the queue is empty."""
        while True:
            self._is_serving = True
            while (pause_s := self._advance()) is not None:
                self._wakeup.wait(pause_s)
            self._is_serving = False
            if not self._queue:
                return

    def _advance(self) -> float | None:
        """Sends a batch if one is due. Gives the time until the next, or None if none is left."""
        now, queue = monotonic(), self._queue
        while queue and queue[0].is_settled:
            queue.popleft()
        next_due = self._queue_those_due(now)
        if not queue:
            self._bytes = self._bytes if self._deferred else 0
            return min(next_due - now, _FIRST_PAUSE_S) if self._deferred else None
        due = max(self._throttled_until, self._retry_at, 0 if self._waiters else self._gather_until)
        if now < due:
            return due - now
        newest = next(self._numbers)
        self._send_batch(self._next_batch())
        is_behind = not self._has_left(newest) or self._has_a_full_batch()
        self._gather_until = 0 if is_behind else now + self._batching.delay_s
        for waiter in list(self._waiters):
            waiter.wake()
        return 0

    def _queue_those_due(self, now: float) -> float:
        """Queues the deferred items that are due, and returns when the next is due."""
        next_due = inf
        for item, wait in list(self._deferred.items()):
            if not wait.is_queued and wait.due <= now:
                wait.is_queued = True
                self._queue.append(item)
            next_due = min(next_due, max(wait.due, now))
        return next_due

    def _next_batch(self) -> list[Item]:
        """The oldest items that fit one request. They stay queued until they are settled."""
        limits, queue = self._batching, self._queue
        batch: list[Item] = []
        size = weight = 0
        first = last = queue[0].time_ns
        for position in range(min(len(queue), self.most_items)):
            item = queue[position]
            size, weight = size + item.size, weight + item.weight
            first, last = min(first, item.time_ns), max(last, item.time_ns)
            is_over = weight > (limits.weight or inf) or last - first > (limits.spread_ns or inf)
            if batch and (is_over or size > self._batch_bytes or item.is_settled):
                break
            batch.append(item)
        return batch

    def _send_batch(self, batch: list[Item]) -> None:
        """Sends a batch, and adapts the size of later batches to how that went."""
        self._failing_since = self._failing_since or monotonic()  # until it has answered
        try:
            with untraced(), _clearing_frames():
                receipt = self._send(batch) or Receipt()
        except Unavailable as failure:
            self._pause(failure, batch)
            return
        except Exception as error:
            if isinstance(error, TooLarge) and len(batch) > 1:
                self._batch_bytes = self._most_bytes = sum(item.size for item in batch) // 2
                return
            receipt = Receipt(refused=batch, cause=describe(error))
        self._failing_since = self._failure = None
        self._pause_s = 0.0
        self._batch_bytes = min(2 * self._batch_bytes, self._most_bytes)
        self._most_bytes = min(self._most_bytes * 101 // 100 + 1, self._batching.bytes)
        self._apply_receipt(batch, receipt)

    def _pause(self, failure: Unavailable, batch: list[Item]) -> None:
        """Schedules a retry, with exponential backoff and jitter."""
        now, self._failure = monotonic(), str(failure)
        longest_s = _HURRIED_PAUSE_S if self._waiters else _LONGEST_PAUSE_S
        self._pause_s = min(2 * self._pause_s or _FIRST_PAUSE_S, longest_s)
        jitter = random_bits(16) / 2**16  # so that many senders do not all retry at once
        self._retry_at = now + self._pause_s * (1 - _JITTER * jitter)
        if failure.retry_after_s:
            self._throttled_until = now + failure.retry_after_s
        if isinstance(failure, Unanswered):
            self._batch_bytes = max(sum(item.size for item in batch) // 2, _SMALL_BATCH_BYTES)

    def _apply_receipt(self, batch: list[Item], receipt: Receipt) -> None:
        """Settles or defers each item of a batch as its receipt says, and dequeues the batch."""
        self._settle(receipt.refused, receipt.cause)
        for item in receipt.not_sent:
            self._defer(item, None)
        for item in receipt.retry_later:
            self._defer(item, receipt.cause)
        deferred = {*receipt.not_sent, *receipt.retry_later}
        self._settle((item for item in batch if item not in deferred), None)
        for _ in batch:
            self._queue.popleft()

    def _defer(self, item: Item, cause: str | None) -> None:
        """Defers an item to be tried again. With a `cause`, it is lost after `EARLY_ITEM_S`."""
        if item.is_settled:
            return
        now = monotonic()
        wait = self._deferred.setdefault(item, _DeferredItem(since=now))
        if wait.cause is None:
            wait.since = now
        longest_s = _HURRIED_PAUSE_S if self._waiters else 6 * _LONGEST_PAUSE_S
        wait.due = now + min(max(now - wait.since, _FIRST_PAUSE_S), longest_s)
        wait.cause, wait.is_queued = cause, False
        if now - wait.since > EARLY_ITEM_S:
            self._settle([item], cause)

    def _settle(self, items: Iterable[Item], cause: str | None) -> None:
        """Counts the items as delivered or, with a `cause`, as lost. Each counts once."""
        by_ledger: dict[Ledger, list[str | None]] = {}
        for item in items:
            if not item.is_settled:
                item.is_settled = True
                self._bytes -= item.size + OVERHEAD_BYTES
                self._deferred.pop(item, None)
                by_ledger.setdefault(item.ledger, []).append(item.run_id)
        for ledger, run_ids in by_ledger.items():
            if cause is None:
                ledger.delivered(len(run_ids))
            else:
                self._on_loss(len(run_ids))
                ledger.refused(run_ids, cause)


@contextmanager
def _clearing_frames() -> Iterator[None]:
    """Clears the local variables along the path of an exception that leaves the block.

    A network library's exceptions and frames refer to each other, and to the request. Each try in
    an outage would hold its megabytes until the next full collection, which may be hours away.
    """
    applications_own = sys.exc_info()[1]
    try:
        yield
    except Exception as failure:
        error: BaseException | None = failure
        while error is not None and error is not applications_own:
            traceback.clear_frames(error.__traceback__)
            error = error.__context__
        raise
