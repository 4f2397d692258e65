"""Finds where a new scope belongs: under a scope, a foreign span, a token or nothing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace
from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN, get_current_span, set_span_in_context

from runspan.faults import Reporter
from runspan.otel.ids import stand_in
from runspan.runs import Node
from runspan.scopes import context as contexts
from runspan.scopes.context import SPAN_KEY, Activation
from runspan.scopes.ref import Claims, Ref, claims_in, claims_of

# The scope above, the context that the span starts in, and the token that continues a run.
Origin = tuple[Node | None, Context, Claims | None]


def implied(owner: object, context: Context, top: Activation | None) -> Origin:
    if top is not None and top.owner is not owner:
        top = contexts.owned_by(owner, top)
    if top is None:
        return None, context, None
    if context.get(SPAN_KEY) is top.span:
        return top.node, context, None
    span, run = get_current_span(context), top.node.run
    # Another library's span may lie between. If it began a trace of its own, a run begins too.
    if span is top.span or not run.traced or span.get_span_context().trace_id == run.trace_id:
        return top.node, context, None
    return None, context, None


def under(node: Node, context: Context) -> Origin:
    return node, set_span_in_context(node.handle, context) if node.handle else context, None


def named(
    parent: Any,
    context: Context,
    open_nodes: Mapping[int, Node],
    key: bytes | None,
    report: Reporter,
) -> Origin:
    """The origin that a ref, a token or W3C headers name. One that fails starts a new trace."""
    try:
        if isinstance(parent, Ref | str):
            claims: Claims | None = claims_of(parent, key)
        elif hasattr(parent, "items"):
            remote, claims = claims_in(parent, key)
            if (span := get_current_span(remote)) is not INVALID_SPAN:
                ids = span.get_span_context()
                if claims is None or int(claims.trace_id, 16) != ids.trace_id:
                    return None, set_span_in_context(span, context), None
                claims = replace(claims, span_id=f"{ids.span_id:016x}")
        else:
            raise ValueError("it is not a scope, a Ref, a token or headers")
    except ValueError as error:
        report("parent= is ignored and a new trace starts: %s", error)
        return None, set_span_in_context(INVALID_SPAN, context), None
    if claims is None:
        return None, context, None
    node = open_nodes.get(int(claims.span_id, 16))
    if node is not None and node.run.trace_hex == claims.trace_id:
        return under(node, context)
    span = stand_in(int(claims.trace_id, 16), int(claims.span_id, 16), claims.sampled, remote=True)
    return None, set_span_in_context(span, context), claims
