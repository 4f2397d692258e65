"""Watches other libraries' spans on the same provider, so that every token is counted once.

A library that traces itself, such as Strands, has its tokens added to the scopes around it. Where
it traces the very call that runspan traces, only its span states the tokens.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import partial

import msgspec
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span

from runspan._core.conventions import foreign
from runspan._core.events import Usage, kinds
from runspan._core.events.same_call import ObservedCall, counts_of
from runspan._core.faults import GuardedBlock, Reporter, guarded
from runspan._core.span_watcher import SpanWatcher
from runspan._record.engine import context, errors, model_calls, totals
from runspan._record.engine.nodes import Node
from runspan._record.engine.prices import Call
from runspan._record.engine.state import EngineState

MAX_OPEN_SPANS = 65_536


class _ForeignSpan(msgspec.Struct):
    """Another library's open span, beneath one of our scopes."""

    engine: EngineState
    node: Node
    above: _ForeignSpan | None
    counted: bool = False  # whether a span beneath it has had its tokens counted
    call: Node | None = None  # our model call directly beneath it

    def mark_counted(self) -> None:
        """Marks this span and the other library's spans above it as counted."""
        each: _ForeignSpan | None = self
        while each is not None and not each.counted:
            each.counted = True
            each = each.above


class ForeignSpanProcessor(SpanWatcher):
    """Adds other libraries' model calls to the totals of the scopes around them."""

    def __init__(self) -> None:
        self.report = Reporter()
        self.own_scopes: set[str] = set()
        self.engines: weakref.WeakSet[EngineState] = weakref.WeakSet()
        self._open: dict[int, _ForeignSpan] = {}

    def serve(self, engine: EngineState, scope_name: str) -> None:
        """Also counts for `engine`, whose own spans have this instrumentation scope."""
        self.own_scopes.add(scope_name)
        self.engines.add(engine)

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        scope = span.instrumentation_scope
        if scope is None or scope.name not in self.own_scopes:
            self._started(span)

    @guarded("watching another library's span")
    def _started(self, span: Span) -> None:
        """Tracks a span if it is beneath one of our scopes, in the same trace."""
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
        self._open[span.context.span_id] = _ForeignSpan(engine=engine, node=node, above=above)
        if node.kind.model_call:
            model_calls.meet_foreign_span(node, span.attributes)
        _notice_tool(node, span.attributes or {})

    def on_end(self, span: ReadableSpan) -> None:
        if self._open and span.context and (found := self._open.pop(span.context.span_id, None)):
            with GuardedBlock(found.engine.report, "watching another library's span"):
                _ended(found, span)

    def counted_beneath(self, span: trace.Span, call: Node) -> None:
        """Notes that our model call is under `span`, whose tokens are then counted."""
        if found := self._open.get(span.get_span_context().span_id):
            found.mark_counted()
            found.call = call


def _notice_tool(node: Node, attributes: foreign.Attributes) -> None:
    if node.gate.content and foreign.kind_of(attributes) is kinds.TOOL:
        errors.note_foreign_tool(node)


def _ended(found: _ForeignSpan, span: ReadableSpan) -> None:
    """Counts the tokens of another library's span, unless one of our spans has counted them."""
    node, attributes = found.node, span.attributes or {}
    _notice_tool(node, attributes)
    usage = foreign.usage_of(attributes)
    is_call = foreign.is_model_call(attributes)
    if usage and is_call and found.call is not None and not found.call.ended:
        model_calls.settle_foreign_span(found.engine.drafts, found.call, usage)
    scope = span.instrumentation_scope
    is_running_total = not is_call and scope and foreign.has_running_totals(scope.name)
    if found.counted or is_running_total or not (usage or is_call):
        return
    found.mark_counted()
    if node.kind.model_call and not node.ended:
        model_calls.settle_foreign_span(found.engine.drafts, node, usage)
    elif not node.kind.model_call:
        theirs = ObservedCall(counts_of(usage), span.start_time or 0, span.end_time or 0)
        _add_unless_same_call(
            found, theirs, partial(_add, found, attributes, usage, theirs.start_ns)
        )


def _add_unless_same_call(
    found: _ForeignSpan, theirs: ObservedCall, add: Callable[[], None]
) -> None:
    """Calls `add`, unless one of our spans is of the same call.

    If that span may still be open, the decision waits until it ends and its counts are known.
    """
    run, drafts = found.node.run, found.engine.drafts
    if any(map(theirs.is_same_call, run.recent_calls)):
        return
    ours = _open_call_nearest_to(theirs.start_ns, found) if theirs.what else None
    if ours is None:
        add()
        return

    def settle() -> None:
        usage = ours.draft.result.usage
        if theirs.is_same_call(ObservedCall(counts_of(usage), ours.start_ns, run.now())):
            model_calls.settle_foreign_span(drafts, ours, usage)
        else:
            add()

    waiting = ours.tally.on_end
    waiting.append(settle)
    if ours.ended and settle in waiting:  # Another thread was ending it.
        _add_unless_same_call(found, theirs, add)


def _open_call_nearest_to(start_ns: int, found: _ForeignSpan) -> Node | None:
    """Our open model call beneath the same scope that began closest to `start_ns`."""
    if found.node.beneath is None or not found.node.beneath.spenders:
        return None
    calls = (node for node in list(found.engine.open_nodes.values()) if node.kind.model_call)
    beneath = (call for call in calls if not call.ended and found.node in call.upwards())
    return min(beneath, key=lambda call: abs(call.start_ns - start_ns), default=None)


def _add(
    found: _ForeignSpan, attributes: foreign.Attributes, usage: Usage | None, start_ns: int
) -> None:
    """Adds the span's tokens, and an estimate of their cost, to the scopes above it."""
    engine, estimate = found.engine, None
    if engine.prices and usage and usage.cost is None and foreign.is_model_call(attributes):
        estimate = engine.prices.estimate(Call.on_span(attributes, usage, start_ns))
    with engine.lock:
        totals.add_foreign(found.node, usage, estimate)
