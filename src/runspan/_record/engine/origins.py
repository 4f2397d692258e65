"""Finds where a new scope belongs: under a scope, a foreign span, an address or nothing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace
from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN, TraceState, get_current_span, set_span_in_context

from runspan._core.conventions import ids
from runspan._record.engine import addresses
from runspan._record.engine import context as contexts
from runspan._record.engine.addresses import Address
from runspan._record.engine.context import Activation
from runspan._record.engine.inheritance import SPAN_KEY
from runspan._record.engine.nodes import Node

# The scope above, the context that the span starts in, and the address that continues a run.
Origin = tuple[Node | None, Context, Address | None]


def implied(owner: object, context: Context, top: Activation | None) -> Origin:
    """The origin of a scope that names no parent: the current scope of `owner`, if any."""
    if top is not None and top.owner is not owner:
        top = contexts.owned_by(owner, top)
    if top is None:
        return None, context, None
    if context.get(SPAN_KEY) is top.span:
        return top.node, context, None
    span, run = get_current_span(context), top.node.run
    if span is top.span or not run.traced:
        return top.node, context, None
    # Another library's span lies between. If it began a trace of its own, a run begins too.
    same_trace = ids.trace_hex(span.get_span_context().trace_id) == run.trace_id
    return top.node if same_trace else None, context, None


def under(node: Node, context: Context) -> Origin:
    """The origin directly beneath an open or ended scope of this process."""
    return node, set_span_in_context(node.handle, context) if node.handle else context, None


def new_trace(context: Context) -> Origin:
    return None, set_span_in_context(INVALID_SPAN, context), None


def at(
    address: Address,
    context: Context,
    open_nodes: Mapping[str, Node],
    trace_state: TraceState | None = None,
) -> Origin:
    """The origin beneath the span at `address`, which is its scope if that is open here."""
    node = open_nodes.get(address.span_id)
    if node is not None and node.run.trace_id == address.trace_id:
        return under(node, context)
    span = ids.parent_with_ids(
        address.trace_id,
        address.span_id,
        sampled=address.sampled,
        remote=True,
        trace_state=trace_state,
    )
    return None, set_span_in_context(span, context), address


def in_headers(
    headers: Mapping[str, Any], context: Context, open_nodes: Mapping[str, Node], key: bytes | None
) -> Origin:
    """The origin that W3C headers name. It raises `ValueError` if their token is invalid."""
    remote, address = addresses.in_headers(headers, key)
    span = get_current_span(remote)
    if span is INVALID_SPAN:
        return (None, context, None) if address is None else at(address, context, open_nodes)
    caller = span.get_span_context()
    if address is None or address.trace_id != ids.trace_hex(caller.trace_id):
        return None, set_span_in_context(span, context), None
    address = replace(address, span_id=ids.span_hex(caller.span_id))
    return at(address, context, open_nodes, caller.trace_state)
