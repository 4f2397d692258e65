"""The one handle on a scope, which applications and integrations both hold."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar, cast

import wrapt
from opentelemetry.context import Context
from opentelemetry.trace import get_current_span

from runspan._core.conventions import ids
from runspan._core.events.kinds import Start
from runspan._core.events.stream import Note
from runspan._core.faults import guarded
from runspan._record.engine import bindings, context, drafts, model_calls, origins
from runspan._record.engine.context import Activation
from runspan._record.engine.engine import Engine
from runspan._record.engine.inheritance import INHERITANCE_KEY
from runspan._record.engine.nodes import Node
from runspan._record.engine.origins import Origin
from runspan._record.scopes.decorator import decorate
from runspan._record.scopes.ref import Ref, address_in, ref_to

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from runspan._record.scopes.results import Recorded
    from runspan._record.telemetry import Telemetry

F = TypeVar("F", bound=Callable[..., Any])

_NOWHERE = Ref(trace_id="0" * 32, span_id="0" * 16, run_id="none")


class Scope:
    """One piece of a run. Use it with `with` or `async with`, as a decorator, or by hand.

    Nothing here raises: a fault goes to the `on_error` of its `telemetry`. A scope that is
    dropped without being ended becomes `abandoned`. One that is not traced, as when
    instrumentation is suppressed, takes every call and does nothing.
    """

    __slots__ = ("__weakref__", "_activation", "_node", "_options", "_payload", "telemetry")

    def __init__(
        self, telemetry: Telemetry, payload: Start, options: Mapping[str, Any] | None
    ) -> None:
        self.telemetry = telemetry
        self._payload = payload
        self._options = options  # None once the scope has started
        self._node: Node | None = None
        self._activation: Activation | None = None

    # Starting, and being current

    def start(self) -> Self:
        """Starts the scope without making it current."""
        if self._options is not None:
            self._open(self._options, *context.current())
        return self

    def _open(self, options: Mapping[str, Any], now: Context, top: Activation | None) -> None:
        engine, self._options = self.telemetry._engine, None
        parent = options.get("parent")
        origin = None if parent is None else origin_of(engine, parent, now)
        if origin is None and INHERITANCE_KEY in now and _names_another_tenant(options, top):
            now, top = bindings.outside_its_run(now, top), None
        origin = origin or origins.implied(engine, now, top)
        self._node = engine.open(self._payload, options, origin, "scope", holder=self)

    def enter(self, *, may_end_elsewhere: bool = False) -> Self:
        """Starts the scope if need be, and makes it current until `leave` or `finish`.

        Pass `may_end_elsewhere` if that call may come from another task or thread, which cannot
        restore this one's context. The context then gets a proxy, which points at the previous span
        once this scope ends.
        """
        now, top = context.current()
        if self._options is not None:
            self._open(self._options, now, top)
        if (node := self._node) is not None:
            proxy: Any = (
                wrapt.ObjectProxy(node.handle) if may_end_elsewhere and node.handle else None
            )
            self._activation = Activation(self, self.telemetry._engine, node, now, top, proxy)
            if may_end_elsewhere and node.kind.model_call:
                model_calls.last_entered.set(weakref.ref(self))
        return self

    def leave(self) -> None:
        """Stops the scope being current, and does not end it."""
        activation, self._activation = self._activation, None
        if activation is not None:
            activation.leave()
            if activation.stale and type(activation.span) is wrapt.ObjectProxy:
                activation.span.__wrapped__ = get_current_span(activation.base)

    @contextmanager
    def activate(self) -> Iterator[Self]:
        """Makes the scope current for a block, and does not end it."""
        activation = self.start()._activate()
        try:
            yield self
        finally:
            if activation is not None:
                activation.leave()

    def carry(self) -> None:
        """Makes the scope current in a context that is dropped later, such as a copied one.

        It does nothing if the scope, or something beneath it, is current there already.
        """
        current = context.current_node(self.telemetry._engine)
        if current is None or all(node is not self._node for node in current.upwards()):
            self._activate()

    def _activate(self) -> Activation | None:
        if self._node is None:
            return None
        return Activation(self, self.telemetry._engine, self._node, *context.current())

    # Recording

    def record(self, **fields: Unpack[Recorded]) -> None:
        """Records results such as `output=`, `usage=`, `error=` or `outcome=`.

        The latest value of each field wins, and `attributes` add up. A field that this kind of
        scope does not have is reported and left out.
        """
        engine = self.telemetry._engine
        if self._node is not None:
            engine.drafts.record(self._node, fields)
        elif self._options is not None:
            engine.report("record() came before the scope started; it is ignored")

    def witness(self, **fields: Any) -> None:
        """Records what a provider's own reply says, which a framework cannot then overwrite.

        It takes the fields of `record`. The usage of several replies adds up. What the application
        records still wins.
        """
        known = {field: value for field, value in fields.items() if value is not None}
        if known and self._node is not None and not self._node.ended:
            model_calls.witness(self.telemetry._engine.drafts, self._node, known)

    def note(self, payload: Note) -> None:
        """Files a point event or an evaluator row on this scope."""
        engine = self.telemetry._engine
        if self._node is not None or self._options is not None:
            engine.notes.file(self._node, payload, engine.open_nodes)

    def chunk(self) -> None:
        """Times a chat's stream. Call it as each chunk arrives."""
        if self._node is not None:
            metrics, now = self.telemetry._engine.metrics, self._node.run.now()
            model_calls.time_chunks(self._node, metrics, [now], by_client=False)

    def name_session(self, session: str) -> None:
        """Names the session of a scope that began before it was known, unless one was named."""
        if self._node is not None and not self._node.ended:
            self.telemetry._engine.name_session(self._node, session)

    # Ending

    def end(self, **fields: Unpack[Recorded]) -> None:
        """Records any `fields` and ends the scope. A second call does nothing."""
        node, engine = self._node, self.telemetry._engine
        if node is not None and not node.ended:
            if fields:
                engine.drafts.record(node, fields)
            engine.close(node)

    def finish(self, error: BaseException | None = None, *, at: int | None = None) -> None:
        """Leaves and ends the scope, with the exception that ended its work, if any.

        `at` is the end in nanoseconds since 1970, if that was earlier than now.
        """
        self.leave()
        node, engine = self._node, self.telemetry._engine
        if node is not None and not node.ended:
            if error is not None:
                engine.drafts.error(node, error, escaping=True)
            engine.close(node, at)

    def on_end(self, callback: Callable[[], object]) -> None:
        """Has `callback` called just before the scope ends, whoever ends it."""
        if self._node is not None and not self._node.ended:
            self._node.tally.on_end.append(callback)

    # What it is

    @property
    def kind(self) -> str:
        """Such as "chat" or "tool"."""
        return self._payload.kind

    @property
    def name(self) -> str | None:
        """The name of the tool, task or agent, or a model call's model, once it has started."""
        return self._node.place.name if self._node else None

    @property
    def source(self) -> str | None:
        """The integration that started the scope, or "scope" if the application did."""
        return self._node.place.source if self._node else None

    @property
    def is_open(self) -> bool:
        """Whether it is traced and has not ended."""
        return self._node is not None and not self._node.ended

    @property
    def content(self) -> bool:
        """Whether messages can leave from this scope. If not, there is no need to read them."""
        return self._node is not None and self._node.live and self._node.gate.content

    @property
    def ref(self) -> Ref:
        """The span's address, for late scores and other processes. All zeros before the start."""
        return (
            _NOWHERE if self._node is None else ref_to(self._node, self.telemetry._engine.ref_key)
        )

    def has(self, field: str) -> bool:
        """Whether a field such as "input" or "provider" has a value already."""
        return self._node is not None and drafts.has(self._node, field)

    # As a block and as a decorator

    def __enter__(self) -> Self:
        node = self._node
        if node is None or not (node.ended or self._activation):
            return self.enter()
        self.telemetry._report("a %s scope was entered twice; it has one span", node.kind.name)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.finish(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.finish(error)

    def __call__(self, function: F) -> F:
        """Traces each call of `function` in a scope like this one."""
        return cast(F, decorate(self, function))


def _names_another_tenant(options: Mapping[str, Any], top: Activation | None) -> bool:
    """Whether the options name a tenant other than the current scope's."""
    if top is None or not isinstance(tenant := options.get("tenant"), str):
        return False
    return top.node.place.identity.tenant not in (None, top.node.gate.identity(tenant))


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
    return None if top is None else cast(Scope, top.scope)
