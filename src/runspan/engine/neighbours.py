"""Watches other libraries' spans on the same provider, so that every token is counted once.

A library that traces itself, such as Strands, has its tokens added to the scopes around it. Where
it traces the very call that runspan traces, only its span states the tokens.
"""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

import msgspec
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from runspan.beside import Beside
from runspan.engine import context, model_calls, totals
from runspan.engine.nodes import Node
from runspan.engine.prices import Call
from runspan.faults import GuardedBlock, Reporter, guarded
from runspan.otel import foreign

if TYPE_CHECKING:
    from runspan.engine.engine import Engine

MAX_OPEN_SPANS = 65_536


class _Neighbour(msgspec.Struct):
    """Another library's open span, beneath one of our scopes."""

    engine: Engine
    node: Node
    above: _Neighbour | None
    counted: bool = False  # whether a span beneath it has had its tokens counted

    def mark_counted(self) -> None:
        each: _Neighbour | None = self
        while each is not None and not each.counted:
            each.counted, each = True, each.above


class Neighbours(SpanProcessor):
    """A provider cannot give a processor back, so all that use the provider share one."""

    def __init__(self) -> None:
        self.report = Reporter()
        self.own_scopes: set[str] = set()
        self.engines: weakref.WeakSet[Engine] = weakref.WeakSet()
        self._open: dict[int, _Neighbour] = {}

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        scope = span.instrumentation_scope
        if scope is None or scope.name not in self.own_scopes:
            self._started(span)

    @guarded("watching another library's span")
    def _started(self, span: Span) -> None:
        above = self._open.get(span.parent.span_id) if span.parent else None
        top = context.current()[1]
        if top is not None:
            node, engine = top.node, top.owner
        elif above is not None:  # The library has moved to a thread of its own.
            node, engine = above.node, above.engine
        else:
            return
        if engine not in self.engines or len(self._open) >= MAX_OPEN_SPANS:
            return
        if int(node.run.trace_id, 16) != span.context.trace_id:
            return
        self._open[span.context.span_id] = _Neighbour(engine=engine, node=node, above=above)
        if node.kind.model_call:
            model_calls.meet_foreign_span(node, span.attributes)

    def on_end(self, span: ReadableSpan) -> None:
        if self._open and span.context and (found := self._open.pop(span.context.span_id, None)):
            with GuardedBlock(found.engine.report, "watching another library's span"):
                _ended(found, span.attributes or {}, span.start_time or 0)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Older releases of the SDK take the inherited None for a failure, and flush no further."""
        return True

    def counted_beneath(self, span: trace.Span) -> None:
        """One of our model calls has begun under `span`, and the totals will have it."""
        if found := self._open.get(span.get_span_context().span_id):
            found.mark_counted()


def _ended(found: _Neighbour, attributes: foreign.Attributes, start_ns: int) -> None:
    node, engine, usage = found.node, found.engine, foreign.usage_of(attributes)
    if found.counted or not (usage or foreign.is_model_call(attributes)):
        return
    found.mark_counted()
    if not node.kind.model_call:
        estimate = None
        if engine.prices and usage and usage.cost is None and foreign.is_model_call(attributes):
            estimate = engine.prices.estimate(Call.on_span(attributes, usage, start_ns))
        with engine.lock:
            totals.add_foreign(node, usage, estimate)
    elif not node.ended:
        model_calls.settle_foreign_span(engine.drafts, node, usage)


_by_provider: Beside[Neighbours] = Beside()


def on(provider: Any, engine: Engine, scope_name: str) -> Neighbours:
    if (shared := _by_provider.get(provider)) is None:
        _by_provider.put(provider, shared := Neighbours())
        provider.add_span_processor(shared)
    shared.own_scopes.add(scope_name)
    shared.engines.add(engine)
    return shared
