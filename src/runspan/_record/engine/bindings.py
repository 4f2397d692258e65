"""Keeps what `bind` gives the runs of a block in the OpenTelemetry context."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from opentelemetry.context import Context, create_key, set_value
from opentelemetry.trace import get_current_span

from runspan._core.conventions import ids
from runspan._core.events.place import ANONYMOUS, Identity
from runspan._core.privacy.gate import Gate
from runspan._record.engine import identity
from runspan._record.engine.context import SCOPE_KEY, Activation
from runspan._record.engine.inheritance import INHERITANCE_KEY, SPAN_KEY, Inheritance

_BINDINGS = create_key("runspan-bindings")


class BoundValues(msgspec.Struct, eq=False):
    """What one `bind` block holds, with all that the blocks around it hold."""

    identity: Identity = ANONYMOUS
    labels: dict[str, Any] | None = None
    inheritance: Inheritance | None = None  # set if a thread or process inherited a part
    own: BoundValues | None = None  # the part that stays once the inherited part has ended
    on_end: list[Callable[[], object]] = []


_NOTHING = BoundValues()


def in_context(context: Context) -> Mapping[object, BoundValues]:
    """What is bound in this context, for each engine."""
    bindings: Any = context.get(_BINDINGS, {})
    return bindings  # type: ignore[no-any-return]


def bound_in(context: Context, owner: object) -> BoundValues:
    """The identity and the labels that `bind` gives the runs that start in this context."""
    bound = in_context(context).get(owner, _NOTHING)
    return (bound.own or _NOTHING) if bound.inheritance and bound.inheritance.has_ended else bound


def bind(
    context: Context, top: Activation | None, owner: object, options: Mapping[str, Any], gate: Gate
) -> tuple[Context, BoundValues]:
    """The context and the values for a `bind` block.

    A block for another user's or tenant's work leaves the current run, so that its scopes start a
    new one.
    """
    outer = bound_in(context, owner)
    inheritance: Any = context.get(INHERITANCE_KEY)
    if inheritance is None and top is None:
        bound = _with_options(outer, options, gate)
    elif _is_for_someone_else(options, gate, outer, top, is_borrowed=inheritance is not None):
        own = outer.own if inheritance and outer.inheritance is inheritance else None
        context, bound = (
            outside_its_run(context, top),
            _with_options(own or _NOTHING, options, gate),
        )
    else:
        bound = _with_options(outer, options, gate)
        if inheritance is not None:
            own = outer.own if outer.inheritance is inheritance else None
            bound.inheritance = inheritance
            bound.own = _with_options(own or _NOTHING, options, gate)
    return set_value(_BINDINGS, {**in_context(context), owner: bound}, context), bound


def _with_options(outer: BoundValues, options: Mapping[str, Any], gate: Gate) -> BoundValues:
    labels = outer.labels
    if options["labels"] is not None:
        labels = gate.metadata.attributes(options["labels"], labels) or labels
    return BoundValues(identity.identify(outer.identity, options, gate), labels)


def _is_for_someone_else(
    options: Mapping[str, Any],
    gate: Gate,
    outer: BoundValues,
    top: Activation | None,
    *,
    is_borrowed: bool,
) -> bool:
    """Whether the options name an identity that cannot belong to the current run.

    Inside a run that is open and its own, only another tenant does. Any change does if the scope
    was inherited or has ended.
    """
    current = outer.identity if top is None else top.node.place.identity
    named = identity.identify(current, options, gate)
    if top is None:
        return identity.conflicts(current, named)
    if is_borrowed or top.node.ended:
        return named is not current
    return current.tenant not in (None, named.tenant)


def outside_its_run(context: Context, top: Activation | None) -> Context:
    """The context without its scope, that scope's trace, and what was bound or inherited."""
    inheritance: Any = context.get(INHERITANCE_KEY)
    left = {**(context if inheritance is None else inheritance.removed_from(context))}
    trace_id = ids.trace_hex(get_current_span(context).get_span_context().trace_id)
    if top is not None and trace_id == top.node.run.trace_id:
        left.pop(SPAN_KEY, None)
    left.pop(SCOPE_KEY, None)
    left.pop(_BINDINGS, None)
    return Context(left)
