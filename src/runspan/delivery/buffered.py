"""Sinks that gather events and send them in batches, off the caller's thread."""

from __future__ import annotations

import threading
from abc import abstractmethod
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from runspan import forks
from runspan.delivery.accounting import AccountingSink
from runspan.delivery.counts import Ledger, SinkError
from runspan.delivery.waiting import Wakeup
from runspan.delivery.worker import Worker
from runspan.events import Envelope

MAX_BUFFERED_BYTES = 32 * 2**20


class Item(NamedTuple):
    data: bytes
    time_ns: int
    run_id: str
    ledger: Ledger


class BufferedSink(AccountingSink):
    """One batch is in flight at a time, oldest first. An event counts as delivered once sent."""

    capabilities: tuple[str, ...] = ("events",)
    _batch_events = 100
    _batch_bytes = 64 * 1024
    _interval_s = 0.5

    def __init__(self) -> None:
        super().__init__()
        self._stopped = False
        self._worker = Worker()
        self.after_fork()
        forks.watch(self)

    @abstractmethod
    def _encode(self, envelope: Envelope) -> bytes | None:
        """What to send for the event, or None for nothing."""

    @abstractmethod
    def _send(self, batch: list[Item]) -> Iterable[Item]:
        """Returns the items that were refused, or raises if all are lost."""

    def _batches(self, items: list[Item]) -> Iterable[list[Item]]:
        return [items]

    def _close(self) -> None:
        """Frees what the sink holds, once all is sent."""

    def after_fork(self) -> None:
        """What was buffered is the parent's to send."""
        self._items: deque[Item] = deque()
        self._bytes = 0
        self._waiting = False
        self._sound = True  # whether all that was sent since the last flush arrived
        self._due = Wakeup()
        self._lock = threading.RLock()

    def _accept(self, envelope: Envelope, ledger: Ledger) -> None:
        try:
            data = self._encode(envelope)
        except Exception as error:
            ledger.failed(error, envelope.run_id)
            self._drop(envelope, ledger, "error")
            return
        if data is None:
            ledger.delivered()
        elif self._stopped or self._bytes > MAX_BUFFERED_BYTES:
            self._drop(envelope, ledger, "stopped" if self._stopped else "queue_full")
        else:
            with self._lock:
                self._items.append(Item(data, envelope.time_ns, envelope.run_id, ledger))
                self._bytes += len(data)
                full = len(self._items) >= self._batch_events or self._bytes >= self._batch_bytes
                idle, self._waiting = not self._waiting, True
            if full:
                self._due.wake()
            if idle:
                self._worker.submit(self._send_when_due)

    def _drop(self, envelope: Envelope, ledger: Ledger, reason: str) -> None:
        ledger.dropped(envelope.run_id, reason)
        self._lost(1)

    def flush(self) -> bool:
        """Sends what was accepted. False if some of it was lost."""
        job = self._worker.run(self._send_all)
        self._due.wake()
        return job.wait(float("inf"))

    def stop(self) -> bool:
        self._stopped = True
        flushed = self.flush()
        self._close()
        return flushed

    def _send_when_due(self) -> None:
        self._due.wait(self._interval_s)
        self._sound = self._send_all()

    def _send_all(self) -> bool:
        with self._lock:
            self._due.wait(0)
            items, self._items = list(self._items), deque()
            self._bytes, self._waiting = 0, False
        sound, self._sound = self._sound, True
        return all([sound, *map(self._account, self._batches(items) if items else ())])

    def _account(self, batch: list[Item]) -> bool:
        try:
            refused, reason, cause = list(self._send(batch)), "refused", "they were refused"
        except Exception as error:
            refused, reason, cause = batch, "error", _describe(error)
        for item in refused:
            item.ledger.dropped(item.run_id, reason)
        gone = set(map(id, refused))
        for item in batch:
            if id(item) not in gone:
                item.ledger.delivered()
        if refused:
            self._lost(len(refused))
            failure = SinkError(f"{len(refused)} events were lost: {cause}")
            refused[0].ledger.failed(failure, refused[0].run_id)
        return not refused


def _describe(error: Exception) -> str:
    if isinstance(error, SinkError):
        return str(error)
    return getattr(error, "strerror", None) or type(error).__name__
