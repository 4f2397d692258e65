"""Sends each ended scope to X-Ray as a segment document, with no content."""

from __future__ import annotations

import re
from typing import Any

import msgspec

from runspan._core import arguments
from runspan._core.events import Ended, Envelope
from runspan._core.events.kinds import KINDS, OPERATION, Kind
from runspan._send.delivery.buffered import MAX_BUFFERED_BYTES, BufferedSink
from runspan._send.queue.items import Batching, Item, Receipt
from runspan._send.sinks import aws
from runspan._send.sinks.envelopes import to_json

MAX_DOCUMENTS = 50

_NOT_IN_NAMES = re.compile(r"[^\w\s.:/%&#=+\\@-]")


class XRaySink(BufferedSink):
    """Sends each ended scope to X-Ray. `service_name` names each run's root segment.

    Give a boto3 `client`, or one is made. That raises if the region or credentials are missing.
    """

    name = "xray"
    capabilities = ("traces",)
    kinds = ("ended",)
    _batching = Batching(items=MAX_DOCUMENTS, delay_s=0.5, queue_bytes=MAX_BUFFERED_BYTES)

    def __init__(
        self,
        service_name: str,
        *,
        region: str | None = None,
        endpoint_url: str | None = None,
        timeout_s: float = 5.0,
        client: Any = None,
    ) -> None:
        if not (isinstance(service_name, str) and service_name):
            raise ValueError("service_name is required: it names the root segment")
        arguments.positive("timeout_s", timeout_s)
        self._service_name = service_name
        self._client = client or aws.client("xray", region, endpoint_url, timeout_s)
        super().__init__()

    def _encode(self, envelope: Envelope) -> bytes | None:
        """The segment document of an ended scope, which is always far within X-Ray's 64 kB."""
        event = envelope.event
        if not isinstance(event, Ended):
            return None
        result, kind = event.payload, KINDS.get(envelope.scope or "", OPERATION)
        name = self._service_name if envelope.root else kind.span_name(envelope.name)
        document: dict[str, Any] = {
            "name": _NOT_IN_NAMES.sub("_", name)[:200],
            "id": envelope.span_id,
            "trace_id": f"1-{envelope.trace_id[:8]}-{envelope.trace_id[8:]}",
            "start_time": (envelope.time_ns - (event.duration_ns or 0)) / 1e9,
            "end_time": envelope.time_ns / 1e9,
            "annotations": _annotations(envelope, event, kind),
        }
        if envelope.parent_span_id:
            document["parent_id"] = envelope.parent_span_id
        if not envelope.root:
            document["type"] = "subsegment"
        if result.outcome == "failed":
            document["error" if kind.tool_call else "fault"] = True
        if result.total is not None:
            document["metadata"] = {"runspan": {"usage": result.total}}
        return to_json(document)

    def _send(self, batch: list[Item]) -> Receipt:
        documents = [item.data.decode() for item in batch]
        reply = aws.call(self._client.put_trace_segments, TraceSegmentDocuments=documents)
        refused = {segment.get("Id") for segment in reply.get("UnprocessedTraceSegments", ())}
        ids = (msgspec.json.decode(item.data)["id"] for item in batch) if refused else ()
        return Receipt(
            refused=[item for item, id_ in zip(batch, ids, strict=False) if id_ in refused]
        )


def _annotations(envelope: Envelope, event: Ended, kind: Kind) -> dict[str, Any]:
    result = event.payload
    found = {
        "outcome": result.outcome,
        "model": envelope.name if kind.model_call else None,
        "tool_name": envelope.name if kind.tool_call else None,
        "error_type": result.error_type,
        "cumulative_cost": result.total and result.total.cost,
        "run_id": envelope.run_id,
    }
    if envelope.root:
        found |= {key: getattr(envelope, key) for key in ("session", "principal", "tenant")}
    return {key: value for key, value in found.items() if value is not None}
