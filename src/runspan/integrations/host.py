"""What integrations share: scopes that callbacks open and close, and patches that come off."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from typing import Any

import wrapt
from opentelemetry.trace import get_current_span

from runspan.events import Attempt, Pause, Resume, Started
from runspan.events.scopes import Start
from runspan.faults import guarded
from runspan.runs import Node
from runspan.scopes import context, outcomes, parents
from runspan.scopes.context import Activation
from runspan.scopes.outcomes import ControlFlow
from runspan.scopes.ref import Ref
from runspan.scopes.scope import Scope, origin_of
from runspan.telemetry import Telemetry

PAUSED_RUNS = 4096


def read(holder: Any, *path: str) -> Any:
    """A field of a dict or an object, or None."""
    for name in path:
        holder = holder.get(name) if isinstance(holder, dict) else getattr(holder, name, None)
    return holder


class Host:
    """`control_flow` names the framework's exceptions that are no failure."""

    def __init__(self, telemetry: Telemetry, source: str) -> None:
        self.telemetry, self.source, self.report = telemetry, source, telemetry._report
        self.recorder = telemetry._recorder
        self.content = self.recorder.gate.content
        self.control_flow: ControlFlow = {}
        self.listeners: list[Callable[[Ref], object]] = []
        self.undo = ExitStack()
        self._paused: OrderedDict[Hashable, tuple[Ref, Any]] = OrderedDict()
        self._lock = threading.Lock()

    def patch(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        """Wraps `owner.name` with wrapt. If another library wraps ours, ours goes idle instead."""
        original, live = vars(owner)[name], [True]
        patched = wrapt.FunctionWrapper(original, wrapper, lambda: bool(live))

        def restore() -> None:
            live.clear()
            if vars(owner)[name] is patched:
                setattr(owner, name, original)

        setattr(owner, name, patched)
        self.undo.callback(restore)

    def current(self) -> Scope | None:
        top = context.owned_by(self.recorder, context.current()[1])
        return None if top is None or top.node.ended else top.scope

    def start(
        self,
        payload: Start,
        parent: Scope | None,
        options: dict[str, Any],
        *,
        resumes: Hashable = None,
        at: int | None = None,
    ) -> Scope:
        """Starts a scope under `parent`, or under a user's scope that is current beneath that.

        With no scope above, `resumes` leads back to the trace of a paused run.
        """
        recorder, (now, top) = self.recorder, context.current()
        above = parent._node if parent is not None else None
        origin = parents.implied(recorder, now, top)
        inner = origin[0]
        paused = None
        if above is None:
            paused = self._paused.pop(resumes, None) if resumes is not None else None
            if inner is None and paused is not None:
                origin = origin_of(recorder, paused[0], now) or origin
            elif inner is not None and inner.identity.conversation_id is not None:
                options.pop("session", None)  # The user's name for the session wins.
        elif inner is not above and not (
            inner and inner.source != self.source and _within(inner, above)
        ):
            origin = parents.under(above, now)
        scope = Scope(self.telemetry, payload, None, self.source)
        given = None if at is None else Started("", payload, time_ns=at)
        scope._node = recorder.open(payload, options, origin, self.source, given)
        if paused is not None:
            scope.note(Resume(paused[1]))
        return scope

    def enter(self, scope: Scope, *, lapsing: bool = False) -> None:
        """Makes the scope current until it finishes.

        If it may finish in another task, which cannot restore this one's context, it is `lapsing`.
        """
        if (node := scope._node) is not None:
            span = wrapt.ObjectProxy(node.handle) if lapsing and node.handle is not None else None
            scope._activation = Activation(scope, self.recorder, node, *context.current(), span)

    def leave(self, scope: Scope) -> None:
        activation, scope._activation = scope._activation, None
        if activation is not None:
            activation.leave()
            if type(activation.span) is wrapt.ObjectProxy:
                activation.span.__wrapped__ = get_current_span(activation.base)

    def fail(self, scope: Scope, error: BaseException) -> None:
        if (node := scope._node) is not None and not node.ended:
            outcome = outcomes.classify(error, self.control_flow)
            if outcome == "failed":
                self.recorder.fields.error(node, error, escaping=True)
            else:
                node.recorded["outcome"] = (
                    outcome if outcomes.fits(outcome, node.kind) else "cancelled"
                )

    def finish(
        self, scope: Scope, error: BaseException | None = None, at: int | None = None
    ) -> None:
        self.leave(scope)
        node = scope._node
        if node is None or node.ended:
            return
        if error is not None:
            self.fail(scope, error)
        self.recorder.close(node, at)
        if self.listeners and self._is_run(node):
            self.announce(scope.ref)

    def _is_run(self, node: Node) -> bool:
        above = node.parent
        if above is not None and node.kind not in ("workflow", "dispatch"):
            return False
        while above is not None and above.source != self.source:
            above = above.parent
        return above is None

    @guarded("calling on_run_end")
    def announce(self, ref: Ref) -> None:
        for listener in self.listeners:
            listener(ref)

    def pause(self, scope: Scope, key: Hashable, reason: Any) -> None:
        """Marks a run as paused, and keeps its ref for the leg that `resumes` with `key`."""
        scope.note(Pause(reason))
        scope.record(outcome="paused")
        if key is not None and scope._node is not None:
            with self._lock:
                self._paused[key] = scope.ref, reason
                if len(self._paused) > PAUSED_RUNS:
                    self._paused.popitem(last=False)

    def past_attempt(
        self, scope: Scope, number: int, error: BaseException | None, until: int | None = None
    ) -> None:
        """Adds an attempt that began with `scope`, and was known to be one only afterwards."""
        if (node := scope._node) is not None:
            self.finish(self.start(Attempt(number), scope, {}, at=node.start_ns), error, until)


def _within(node: Node | None, ancestor: Node) -> bool:
    while node is not None and node is not ancestor:
        node = node.parent
    return node is not None
