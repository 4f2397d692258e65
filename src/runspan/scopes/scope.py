"""A scope as its user holds it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from opentelemetry.context import Context

from runspan.engine import context, drafts, origins
from runspan.engine.addresses import address_of
from runspan.engine.context import Activation
from runspan.engine.engine import Engine
from runspan.engine.nodes import Node
from runspan.engine.origins import Origin
from runspan.events.kinds import Start
from runspan.events.stream import Note
from runspan.faults import guarded
from runspan.otel import ids
from runspan.scopes.ref import Ref, address_in, ref_to

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from runspan.scopes.results import Recorded

F = TypeVar("F", bound=Callable[..., Any])

_NOWHERE = Ref(trace_id="0" * 32, span_id="0" * 16, run_id="none")


class Scope:
    """One piece of a run. Use it with `with` or `async with`, as a decorator, or by hand.

    Nothing here raises: a fault goes to the `on_error` of its `telemetry`. A scope that is
    dropped without being ended becomes `abandoned`.
    """

    __slots__ = ("__weakref__", "_activation", "_node", "_options", "_payload", "telemetry")

    def __init__(self, telemetry: Any, payload: Start, options: Any) -> None:
        self.telemetry = telemetry
        self._payload = payload
        self._options: Any = options  # None once the scope has started
        self._node: Node | None = None
        self._activation: Activation | None = None

    def start(self) -> Self:
        """Starts the scope without making it current."""
        self._open(*context.current())
        return self

    def _open(self, now: Context, top: Activation | None) -> None:
        options, engine = self._options, self.telemetry._engine
        if options is None:
            return
        self._options = None
        parent = options.get("parent")
        origin = None if parent is None else origin_of(engine, parent, now)
        origin = origin or origins.implied(engine, now, top)
        self._node = engine.open(self._payload, options, origin, "scope")

    def record(self, **fields: Unpack[Recorded]) -> None:
        """Records results. The latest value of each field wins, and `attributes` add up."""
        engine: Engine = self.telemetry._engine
        if self._node is not None:
            engine.drafts.record(self._node, fields)
        elif self._options is not None:
            engine.report("record() came before the scope started; it is ignored")

    def note(self, payload: Note) -> None:
        """Files a point event or an evaluator row on this scope."""
        engine: Engine = self.telemetry._engine
        engine.notes.file(self._node, payload, engine.open_nodes)

    def chunk(self) -> None:
        """Times a chat's stream. Call it as each chunk arrives."""
        if self._node is not None:
            self.telemetry._engine.chunk(self._node)

    def end(self, **fields: Unpack[Recorded]) -> None:
        """Records any `fields` and ends the scope. A second call does nothing."""
        node, engine = self._node, self.telemetry._engine
        if node is not None and not node.ended:
            if fields:
                engine.drafts.record(node, fields)
            engine.close(node)

    def _returned(self, result: Any) -> None:
        """An output that a function recorded itself says more than what it returns."""
        node = self._node
        if node is not None and node.live and not node.ended and not drafts.has(node, "output"):
            self.telemetry._engine.drafts.record(node, {"output": result})

    def _activated(self) -> Activation | None:
        if self._node is None:
            return None
        return Activation(self, self.telemetry._engine, self._node, *context.current())

    def _leave(self) -> None:
        activation, self._activation = self._activation, None
        if activation is not None:
            activation.leave()

    @contextmanager
    def activate(self) -> Iterator[Self]:
        """Makes the scope current for a block, and does not end it."""
        activation = self.start()._activated()
        try:
            yield self
        finally:
            if activation is not None:
                activation.leave()

    @property
    def ref(self) -> Ref:
        """The span's address, for late scores and other processes. All zeros before the start."""
        if (node := self._node) is None:
            return _NOWHERE
        key = self.telemetry._engine.ref_key
        return ref_to(address_of(node), key, trace_state=ids.trace_state_of(node.handle))

    def __enter__(self) -> Self:
        now, top = context.current()
        self._open(now, top)
        node, engine = self._node, self.telemetry._engine
        if node is None:
            return self
        if node.ended or self._activation is not None:
            engine.report("a %s scope was entered twice; it has one span", node.kind.name)
        else:
            self._activation = Activation(self, engine, node, now, top)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._leave()
        node, engine = self._node, self.telemetry._engine
        if node is not None and not node.ended:
            if error is not None:
                engine.drafts.error(node, error, escaping=True)
            engine.close(node)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def __call__(self, function: F) -> F:
        """Traces each call of `function` in a scope like this one."""
        from runspan.scopes.decorator import decorate  # It loads wrapt.

        return decorate(self, function)  # type: ignore[no-any-return]

    def __del__(self) -> None:
        node = self._node
        if node is not None and not node.ended:
            self.telemetry._engine.dropped(node)


@guarded("reading parent=")
def origin_of(engine: Engine, parent: Any, now: Context) -> Origin:
    """The origin that a scope, a ref, a token or W3C headers name, or else a new trace."""
    if isinstance(parent, Scope):
        if parent.telemetry._engine is engine and parent._node is not None:
            return origins.under(parent._node, now)
        parent = parent.ref
    try:
        if isinstance(parent, Ref | str):
            state = ids.trace_state_in(parent._trace_state) if isinstance(parent, Ref) else None
            return origins.at(address_in(parent, engine.ref_key), now, engine.open_nodes, state)
        if hasattr(parent, "items"):
            return origins.in_headers(parent, now, engine.open_nodes, engine.ref_key)
        raise ValueError("it is not a scope, a Ref, a token or headers")
    except ValueError as error:
        engine.report("parent= is ignored and a new trace starts: %s", error)
        return origins.new_trace(now)


def current_scope() -> Scope | None:
    """The innermost scope that is current here, or None."""
    top = context.current()[1]
    return None if top is None else top.scope
