"""A scope as an integration holds it: one callback opens it, and another closes it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import wrapt
from opentelemetry.trace import get_current_span

from runspan.engine import context, drafts, outcomes
from runspan.engine.context import Activation
from runspan.engine.engine import Engine
from runspan.engine.nodes import Node
from runspan.engine.outcomes import ControlFlow
from runspan.events.stream import Note
from runspan.events.usage import summed
from runspan.scopes.ref import Ref
from runspan.scopes.scope import Scope


class Step:
    """What `Host.start` and `Host.current` return. Nothing here raises.

    A step that is not traced, as when instrumentation is suppressed, takes every call and does
    nothing. A step that is dropped unfinished becomes `abandoned`.
    """

    __slots__ = ("_control_flow", "_engine", "_finished", "_node", "_scope")

    def __init__(
        self, scope: Scope, control_flow: ControlFlow, finished: Callable[[Node, Scope], None]
    ) -> None:
        self._scope = scope
        self._node = scope._node
        self._engine: Engine = scope.telemetry._engine
        self._control_flow = control_flow
        self._finished = finished

    @property
    def kind(self) -> str:
        """Such as "chat" or "tool"."""
        return self._scope._payload.kind

    @property
    def name(self) -> str | None:
        """The name of the tool, task or agent, or a model call's model."""
        return self._node.place.name if self._node else None

    @property
    def source(self) -> str | None:
        """The integration that started the step, or "scope" if the application did."""
        return self._node.place.source if self._node else None

    @property
    def is_open(self) -> bool:
        """Whether it is traced and has not ended."""
        return self._node is not None and not self._node.ended

    @property
    def content(self) -> bool:
        """Whether messages can leave from this step. If not, there is no need to read them."""
        return self._node is not None and self._node.live and self._node.gate.content

    @property
    def ref(self) -> Ref:
        """The span's address, for a later score."""
        return self._scope.ref

    @property
    def last_chunk_ns(self) -> int | None:
        """When `chunk` was last called, in nanoseconds since 1970."""
        tally = self._node and self._node.tallied
        return tally.last_chunk_ns if tally else None

    @property
    def started_ns(self) -> int | None:
        """When it started, in nanoseconds since 1970."""
        return self._node.start_ns if self._node else None

    def now_ns(self) -> int | None:
        """The present on the run's clock, for an `at=` that is given later."""
        return self._node.run.now() if self._node else None

    def has(self, field: str) -> bool:
        """Whether a field such as "input" or "provider" has a value already."""
        return self._node is not None and drafts.has(self._node, field)

    def record(self, **fields: Any) -> None:
        """Takes the fields of `Scope.record`. On a step that has ended, it does nothing."""
        if self._node is not None and not self._node.ended:
            self._engine.drafts.record(self._node, fields)

    def name_session(self, session: str) -> None:
        """Names the session of a step that began before it was known, unless one was named."""
        if self._node is not None and not self._node.ended:
            self._engine.name_session(self._node, session)

    def witness(self, **fields: Any) -> None:
        """Records what a provider's own reply says, which a framework cannot then restate.

        The usage of several replies adds up. The application's `record` still has the last word.
        """
        node = self._node
        if node is None or node.ended:
            return
        by_user = node.place.source == "scope"
        if fields.get("usage") is not None and (by_user or "usage" in node.draft.witnessed):
            fields["usage"] = summed(node.draft.result.usage, fields["usage"])
        if by_user:
            self._engine.drafts.record(node, fields)
        else:
            self._engine.drafts.witness(node, fields)

    @property
    def calls(self) -> int:
        """How many requests traced clients have made for this model call."""
        tally = self._node and self._node.tallied
        return tally.calls if tally else 0

    def join(self) -> None:
        """Counts one such request. `Host.model_call` does this."""
        if self._node is not None:
            self._node.tally.calls += 1

    def before_finish(self, callback: Callable[[], object]) -> None:
        """Has `callback` called just before the step ends, whoever ends it."""
        if self._node is not None and not self._node.ended:
            self._node.tally.last_words.append(callback)

    def note(self, payload: Note) -> None:
        """Files a point event, such as a `Retry`, on this step."""
        if self._node is not None:
            self._scope.note(payload)

    def chunk(self) -> None:
        """Times a chat's stream. Call it as each chunk arrives."""
        self._scope.chunk()

    def enter(self, *, may_end_elsewhere: bool = False) -> Step:
        """Makes the step current, until `leave` or `finish`.

        Say `may_end_elsewhere` if that call may come from another task or thread. It cannot
        restore this one's context, so the span is put there behind a proxy that can be turned.
        """
        if (node := self._node) is not None:
            behind_proxy = may_end_elsewhere and node.handle is not None
            span = wrapt.ObjectProxy(node.handle) if behind_proxy else None
            now, top = context.current()
            self._scope._activation = Activation(self._scope, self._engine, node, now, top, span)
        return self

    def carry(self) -> None:
        """Makes the step current in a context that is dropped later, such as a new thread's.

        It does nothing if the step, or something beneath it, is current there already.
        """
        now, top = context.current()
        node, owned = self._node, context.owned_by(self._engine, top)
        if node is not None and not (owned and node in owned.node.upwards()):
            Activation(self._scope, self._engine, node, now, top)

    def leave(self) -> None:
        """Stops the step being current, and does not end it."""
        activation, self._scope._activation = self._scope._activation, None
        if activation is not None:
            before = activation.base
            activation.leave()
            if type(activation.span) is wrapt.ObjectProxy:
                activation.span.__wrapped__ = get_current_span(before)

    def finish(self, error: BaseException | None = None, *, at: int | None = None) -> None:
        """Ends the step, with the exception that ended its work, if any. Only once counts."""
        self.leave()
        node = self._node
        if node is None or node.ended:
            return
        if error is not None:
            outcome = outcomes.classify(error, self._control_flow)
            if outcome == "failed":
                self._engine.drafts.error(node, error, escaping=True)
            else:
                drafts.conclude(node, outcome)
        self._engine.close(node, at)
        self._finished(node, self._scope)

    def __enter__(self) -> Step:
        return self.enter()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.finish(error)
