"""Sinks that put their events in an outbox, which sends them in batches and counts their fate."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from math import inf
from typing import NamedTuple

from runspan._core.events import Envelope
from runspan._core.events.place import Place
from runspan._core.faults import Reporter, raise_if_signalled
from runspan._send.queue.items import ROOM_WAIT_FOR_A_FILE_S, Batching, Item, Receipt
from runspan._send.queue.ledger import Ledger
from runspan._send.queue.outbox import Outbox

MAX_BUFFERED_BYTES = 32 * 2**20

# Each system call costs the writer its turn in the interpreter, so only large batches keep up.
TO_A_FILE = Batching(
    items=2**16,
    bytes=8 * 2**20,
    delay_s=0.5,
    queue_bytes=MAX_BUFFERED_BYTES,
    room_wait_s=ROOM_WAIT_FOR_A_FILE_S,
)


class Spans(NamedTuple):
    """The functions by which a sink asks about the spans of its `Telemetry`."""

    is_open: Callable[[str], bool]  # by span id
    root_of: Callable[[str], Place | None]  # by run id, if that run was here lately
    send: Callable[[], object]  # waits until the ended ones have been exported


class BufferedSink(ABC):
    """The base class of sinks that send in batches. An event is delivered once it is sent."""

    name: str
    capabilities: tuple[str, ...] = ("events",)
    _batching: Batching
    _replaces_score_spans = False

    def __init__(self) -> None:
        self._own_ledger = Ledger(self.name, Reporter())
        self._outbox = Outbox(self._send, self._batching, on_loss=self._lost)
        self._losses = self._losses_at_flush = 0

    @abstractmethod
    def _encode(self, envelope: Envelope) -> bytes | None:
        """What to send for the event, or None for nothing."""

    @abstractmethod
    def _send(self, batch: list[Item]) -> Receipt | None:
        """Sends one batch, as `Send` describes."""

    def _attached(self, ledger: Ledger, spans: Spans) -> None:  # noqa: B027
        """Called for each `Telemetry` that attaches the sink, with that one's ledger."""

    def _lost(self, count: int) -> None:
        self._losses += count

    def _close(self) -> None:  # noqa: B027
        """Frees what the sink holds, once all is sent."""

    def __call__(self, envelope: Envelope) -> None:
        self._own_ledger.emitted += 1
        self._accept(envelope, self._own_ledger)

    def _accept(self, envelope: Envelope, ledger: Ledger) -> None:
        """Encodes an event and queues it. `ledger` counts what becomes of it."""
        try:
            data = self._encode(envelope)
        except Exception as error:
            ledger.dropped(envelope.run_id, "error")
            self._lost(1)
            raise_if_signalled(error)
            ledger.failed(error, envelope.run_id)
            return
        if data is None:
            ledger.delivered()
        else:
            exact = bytes(memoryview(data))  # An encoder's own buffer may be half empty.
            self._outbox.put(self._item(exact, envelope, ledger))

    def _item(self, data: bytes, envelope: Envelope, ledger: Ledger) -> Item:
        return Item(data, len(data), ledger, run_id=envelope.run_id, time_ns=envelope.time_ns)

    def flush(self) -> bool:
        """Sends what was accepted. False if some was lost, or if the destination keeps failing."""
        in_time = self._outbox.flush(inf, is_patient=False)
        before, self._losses_at_flush = self._losses_at_flush, self._losses
        return in_time and before == self._losses

    def stop(self) -> bool:
        """Sends what is waiting and frees the sink. False if anything was lost."""
        self._outbox.close(inf, is_patient=False)
        flushed = self.flush()
        self._own_ledger.sum_up()
        self._close()
        return flushed
