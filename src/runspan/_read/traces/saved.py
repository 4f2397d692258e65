"""A finished span as plain data, whichever file, back end or exporter it came from."""

from __future__ import annotations

from typing import Any, Literal

import msgspec
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceFlags

from runspan._core.spans import CopiedSpan, as_dict, ids_of

# Where a span came from. A coding agent's "session" has passed no policy of the user's. A score
# that a "back end" holds beats any other copy. A "log" record only adds events to its span.
Provenance = Literal["tracer", "session", "back end", "log"]

_SAMPLED = TraceFlags(TraceFlags.SAMPLED)


class SavedEvent(msgspec.Struct, array_like=True, gc=False):
    """An event of a saved span."""

    name: str
    time_ns: int
    attributes: dict[str, Any]


class SavedLink(msgspec.Struct, array_like=True, gc=False):
    """A link of a saved span."""

    trace_id: str
    span_id: str
    attributes: dict[str, Any]


class Writer(msgspec.Struct, array_like=True, dict=True):
    """The resource and the instrumentation scope, which many spans share."""

    resource: dict[str, Any] = {}
    name: str = ""
    version: str | None = None
    schema_url: str = ""
    attributes: dict[str, Any] = {}

    def of_the_sdk(self) -> tuple[Resource, InstrumentationScope]:
        """The SDK's resource and scope, made once, since exporters group by their identity."""
        if "made" not in self.__dict__:
            scope = InstrumentationScope(
                self.name, self.version, self.schema_url, _frozen(self.attributes)
            )
            self.__dict__["made"] = Resource(_frozen(self.resource)), scope
        return self.__dict__["made"]  # type: ignore[no-any-return]


class SavedSpan(msgspec.Struct, array_like=True, kw_only=True, gc=False):
    """A finished span as plain data. The ids are hex."""

    trace_id: str
    span_id: str
    parent_id: str | None = None
    name: str = ""
    start_ns: int = 0
    end_ns: int = 0
    kind: SpanKind = SpanKind.INTERNAL
    status: StatusCode = StatusCode.UNSET
    message: str | None = None
    attributes: dict[str, Any] = {}
    events: list[SavedEvent] = []
    links: list[SavedLink] = []
    writer: Writer = msgspec.field(default_factory=Writer)
    has_remote_parent: bool = False
    dropped: tuple[int, int, int] = (0, 0, 0)  # attributes, events and links
    provenance: Provenance = "tracer"
    has_ended: bool = True  # False for a copy that was written while the span was open


def saved(span: ReadableSpan, provenance: Provenance = "tracer") -> SavedSpan:
    """The SDK's span as a `SavedSpan`."""
    (trace_id, span_id), scope = ids_of(span), span.instrumentation_scope
    writer = Writer(as_dict(span.resource.attributes))
    if scope is not None:
        writer.name, writer.version, writer.schema_url = (
            scope.name,
            scope.version,
            scope.schema_url or "",
        )
    return SavedSpan(
        trace_id=f"{trace_id:032x}",
        span_id=f"{span_id:016x}",
        parent_id=f"{span.parent.span_id:016x}" if span.parent else None,
        name=span.name,
        start_ns=span.start_time or 0,
        end_ns=span.end_time or 0,
        kind=span.kind,
        status=span.status.status_code,
        message=span.status.description,
        attributes=as_dict(span.attributes),
        events=[SavedEvent(e.name, e.timestamp, as_dict(e.attributes)) for e in span.events],
        links=[
            SavedLink(
                trace_id=f"{link.context.trace_id:032x}",
                span_id=f"{link.context.span_id:016x}",
                attributes=as_dict(link.attributes),
            )
            for link in span.links
        ],
        writer=writer,
        has_remote_parent=bool(span.parent and span.parent.is_remote),
        dropped=(span.dropped_attributes, span.dropped_events, span.dropped_links),
        provenance=provenance,
    )


def readable(span: SavedSpan) -> ReadableSpan:
    """A `SavedSpan` as the SDK's span."""
    resource, scope = span.writer.of_the_sdk()
    parent = None
    if span.parent_id is not None:
        parent = _context(span.trace_id, span.parent_id, is_remote=span.has_remote_parent)
    return CopiedSpan(
        span.dropped,
        name=span.name,
        context=_context(span.trace_id, span.span_id),
        parent=parent,
        resource=resource,
        instrumentation_scope=scope,
        kind=span.kind,
        start_time=span.start_ns,
        end_time=span.end_ns,
        attributes=_frozen(span.attributes),
        status=Status(span.status, span.message if span.status is StatusCode.ERROR else None),
        events=[Event(e.name, _frozen(e.attributes), e.time_ns) for e in span.events],
        links=[Link(_context(k.trace_id, k.span_id), _frozen(k.attributes)) for k in span.links],
    )


def _context(trace_id: str, span_id: str, *, is_remote: bool = False) -> SpanContext:
    return SpanContext(int(trace_id, 16), int(span_id, 16), is_remote, _SAMPLED)


def _frozen(attributes: dict[str, Any]) -> dict[str, Any]:
    """The attributes with lists as tuples, which is how the SDK keeps them."""
    return {key: tuple(v) if type(v) is list else v for key, v in attributes.items()}
