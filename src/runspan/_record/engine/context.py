"""Keeps the current scope in the OpenTelemetry context.

A generator can leave its `with` block in another task, or after its caller has moved on. The
context cannot be restored then, so the entry is marked stale and look-ups pass over it.
"""

from __future__ import annotations

from contextvars import Token
from typing import Any

from opentelemetry.context import (
    Context,
    attach,
    create_key,
    detach,
    get_current,
)
from opentelemetry.trace import INVALID_SPAN, Span, get_current_span

from runspan._record.engine.endings import may_be_in_finaliser
from runspan._record.engine.inheritance import INHERITANCE_KEY, SPAN_KEY
from runspan._record.engine.nodes import Node
from runspan._record.engine.state import EngineState

SCOPE_KEY = create_key("runspan-scope")


class Activation:
    """An entry in the stack of current scopes.

    `base` is the context that it was entered in, and `below` the entry that was current there.
    `span` is the span that it made current, or else the one that was current already.
    """

    __slots__ = ("_context", "_token", "base", "below", "node", "owner", "scope", "span", "stale")

    def __init__(
        self,
        scope: Any,  # the users' handle on the node, which the engine only hands back
        owner: EngineState,
        node: Node,
        base: Context,
        below: Activation | None,
        span: Span | None = None,
    ) -> None:
        self.scope, self.owner, self.node = scope, owner, node
        self.base, self.below, self.stale = base, below, False
        own = node.handle if span is None else span
        self.span: object = base.get(SPAN_KEY, INVALID_SPAN) if own is None else own
        if own is None or (below is not None and below.span is own):
            self._context: Context | None = Context({**base, SCOPE_KEY: self})
        else:
            self._context = Context({**base, SPAN_KEY: own, SCOPE_KEY: self})
        self._token: Token[Context] | None = attach(self._context)

    def leave(self) -> None:
        """Restores the context from before, or marks this entry stale if that is impossible."""
        token, own = self._token, self._context
        self._token = self._context = None
        if token is None:
            return
        now = get_current()
        if (now is own or self._may_unwind(now)) and restore(token):
            if self.below is not None and self.below.stale:
                attach(current()[0])
        else:
            self.stale = True

    def _may_unwind(self, now: Context) -> bool:
        """Whether the current scopes were left open inside this block, and go with it.

        When a generator is closed, the current scopes are its reader's, and must stay current.
        """
        above: Any = now.get(SCOPE_KEY)
        while above is not None and above is not self:
            above = above.below
        return above is self and not may_be_in_finaliser()


def restore(token: Token[Context]) -> bool:
    """Like OpenTelemetry's `detach`, but returns False for a token from another task."""
    if type(token) is not Token:  # `OTEL_PYTHON_CONTEXT` names another store, such as Datadog's.
        detach(token)
        return True
    try:
        token.var.reset(token)
    except (ValueError, RuntimeError):
        return False
    return True


def current() -> tuple[Context, Activation | None]:
    """The current context and its innermost scope, without what has stopped being current."""
    context: Any = get_current()
    if (inheritance := context.get(INHERITANCE_KEY)) is not None and inheritance.has_ended:
        inheritance.end()  # Another process may have ended it.
        context = inheritance.removed_from(context)
    top: Any = context.get(SCOPE_KEY)
    while top is not None and top.stale:
        ours = get_current_span(context) is top.span
        context = top.base if ours else Context({**context, SCOPE_KEY: top.below})
        top = top.below
    return context, top


def owned_by(owner: object, top: Activation | None) -> Activation | None:
    """The innermost activation of one `Telemetry`, where several are in use."""
    while top is not None and (top.owner is not owner or top.stale):
        top = top.below
    return top


def current_node(owner: object) -> Node | None:
    """The innermost current scope of one engine, or None."""
    top = owned_by(owner, current()[1])
    return None if top is None else top.node
