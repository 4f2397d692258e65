"""The way of one signal to one destination: its encoding, its outbox and its ledger."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from time import monotonic
from typing import Any

from msgspec.structs import replace
from opentelemetry.sdk.resources import Resource

from runspan._core.conventions import variables
from runspan._core.faults import Reporter, raise_if_signalled
from runspan._send.otlp.destinations import Destination
from runspan._send.otlp.limits import Limits
from runspan._send.otlp.signals import ITEMS, Signal, grouped
from runspan._send.queue import exits
from runspan._send.queue.items import Batching, Item, Receipt, Refused, TooLarge, Unavailable
from runspan._send.queue.ledger import Ledger, describe
from runspan._send.queue.outbox import Outbox

_VARIABLES = {"traces": "OTEL_BSP", "logs": "OTEL_BLRP"}
_NO_SUCH_SERVICE = (404, 405, 415, 501)
_FRAMING_BYTES = 5  # the most that a request spends around one item
_ROOM_FOR_ITEMS = 0.97  # of a request's limits. The rest is for resources and scopes.


class Route:
    """Queues and sends one signal to one destination. Only the constructor raises.

    Args:
        resource: describes what sends. The attribute of this name has what the destination needs
            added, and so has every resource that passes.
        limits: those to keep in place of the destination's own.
        waits: whether to wait for room in the queue, as an import may, instead of losing an item.
        on_unsupported: makes the signal optional. Until the receiver first accepts it, this is
            called whenever the receiver has no service for it, and nothing counts as lost.
    """

    def __init__(
        self,
        destination: Destination,
        signal: Signal,
        *,
        resource: Resource,
        report: Reporter,
        limits: Limits | None = None,
        waits: bool = False,
        on_unsupported: Callable[[Route], object] | None = None,
    ) -> None:
        self._needed = Resource(destination.resource(signal, resource.attributes))
        self.resource = resource.merge(self._needed)
        self.limits = limits or destination.limits(signal)
        self.destination, self.signal = destination, signal
        self.adapt = destination.adapter()
        self.is_off = destination.is_switched_off()
        self.deadline: float | None = None  # for its closing, if someone has set one
        self._transport = transport = destination.transport(signal)
        self.encoding = transport.encoding
        self.ledger = Ledger(
            f"{destination.name} {ITEMS[signal]}",
            report,
            what=ITEMS[signal],
            where=transport.address,
        )
        self._waits, self._on_unsupported = waits, on_unsupported
        self._group: tuple[Any, Any] = None, None
        self._lost_at_flush = self._refusals = 0
        self.is_unsupported = False
        batching = replace(_batching(signal, self.limits), room_wait_s=transport.room_wait_s)
        self._outbox = Outbox(self._send, batching, patience_s=transport.timeout_s)

    @property
    def is_closed(self) -> bool:
        return self._outbox.is_closed

    @property
    def is_behind(self) -> bool:
        """Whether so much waits that the sender should be given no encoding to do."""
        return self._outbox.is_behind

    def override_resource(self, attributes: Mapping[str, str]) -> None:
        """Sets these attributes in the resource of everything that is sent from now on."""
        self._needed = self._needed.merge(Resource(attributes))

    def put(
        self,
        data: Any,
        resource: Resource,
        scope: Any,
        *,
        size: int = 0,
        time_ns: int = 0,
        weight: int = 0,
    ) -> None:
        """Queues an encoded item, or a span of about `size` bytes that the sender will encode."""
        group = self._group
        if group[0] is not resource or group[1] is not scope:
            group = self._group = resource, scope
        size = size or len(data) + _FRAMING_BYTES
        if self._waits:
            self._outbox.make_room(size)
        self.ledger.emitted += 1
        self._outbox.put(Item(data, size, self.ledger, None, group, time_ns, weight))

    def lose(self, cause: str) -> None:
        """Counts an item that never got as far as the outbox."""
        self.ledger.emitted += 1
        self.ledger.refused([None], cause)

    def encoding_failed(self, error: Exception) -> None:
        """Counts an item that could not be encoded. An error from a signal handler is raised."""
        raise_if_signalled(error)
        self.lose(f"encoding failed with {describe(error)}")

    def _send(self, batch: list[Item]) -> Receipt | None:
        """Sends one batch for the outbox."""
        if self.is_off:
            return None
        try:
            answer = self._transport.send(self._request(batch))
        except Refused as refusal:
            if self._on_unsupported is None or refusal.status not in _NO_SUCH_SERVICE:
                raise
            self._refusals += 1
            if self._refusals == 1:  # A proxy answers so for a moment while its receiver restarts.
                raise Unavailable(str(refusal)) from None
            self.is_unsupported = True
            self._on_unsupported(self)
            return None
        self._on_unsupported, self.is_unsupported = None, False
        said = ascii(answer.message[:200])
        if answer.rejected > 0:  # It does not say which.
            return Receipt(
                refused=batch[: answer.rejected], cause=f"it rejected them, saying {said}"
            )
        if answer.message:
            self.ledger.report("%s warns: %s", self.ledger.where, said)
        return None

    def _request(self, batch: list[Item]) -> bytes:
        """Encodes the batch as one request, or raises `TooLarge` to have it split."""
        for item in batch:
            if type(item.data) is not bytes:
                item.data = self.encoding.span(item.data)
        groups = grouped((item.group, item.data) for item in batch)
        if self._needed.attributes:
            groups = [(resource.merge(self._needed), scopes) for resource, scopes in groups]
        request = self.encoding.request(groups)
        if len(batch) > 1 and len(request) > (self.limits.request_bytes or len(request)):
            raise TooLarge("its resources are too large")
        return request

    def wait(self, timeout_s: float) -> bool:
        """Waits until the fate of all that has been put is known. False if that took too long."""
        return self._outbox.flush(monotonic() + timeout_s, is_patient=not self._waits)

    def flush(self, timeout_s: float) -> bool:
        """Like `wait`, but also False if anything has been lost since the last flush."""
        in_time = self.wait(timeout_s)
        before, self._lost_at_flush = self._lost_at_flush, self.ledger.lost
        return in_time and self.ledger.lost == before

    def close(self) -> None:
        """Sends what it can, counts the rest as lost, and closes the transport.

        Unless `deadline` has been set, a destination that has long been failing gets little time.
        """
        if self._outbox.is_closed:
            return
        is_patient = self.deadline is not None and not (self._waits or exits.is_exiting())
        self._outbox.close(self.deadline or exits.deadline(), is_patient=is_patient)
        self.ledger.sum_up()
        self._transport.close()


def _batching(signal: Signal, limits: Limits) -> Batching:
    """The outbox's limits, from the destination's limits and the SDK's batching variables."""
    batching = Batching()
    batching = replace(
        batching,
        bytes=int((limits.request_bytes or batching.bytes) * _ROOM_FOR_ITEMS),
        weight=limits.request_attributes,
        spread_ns=limits.request_spread_s and limits.request_spread_s * 10**9,
    )
    if (prefix := _VARIABLES.get(signal)) is None:
        return batching
    delay_ms = variables.integer(f"{prefix}_SCHEDULE_DELAY")
    items = variables.integer(f"{prefix}_MAX_EXPORT_BATCH_SIZE") or batching.items
    return replace(
        batching,
        items=min(items, limits.request_spans or items),
        weight=batching.weight and int(batching.weight * _ROOM_FOR_ITEMS),
        delay_s=batching.delay_s if delay_ms is None else delay_ms / 1000,
        queue_items=variables.integer(f"{prefix}_MAX_QUEUE_SIZE"),
    )
