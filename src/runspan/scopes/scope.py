"""A scope as its user holds it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from runspan.events import Chat
from runspan.events.scopes import Start
from runspan.events.stream import Note
from runspan.faults import guarded
from runspan.runs import Node
from runspan.scopes import context, parents
from runspan.scopes.context import Activation
from runspan.scopes.parents import Origin
from runspan.scopes.recorder import Recorder
from runspan.scopes.ref import Ref, ref_of

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from typing_extensions import Unpack

    from runspan.scopes.options import Recorded
    from runspan.telemetry import Telemetry

F = TypeVar("F", bound=Callable[..., Any])

_NOWHERE = Ref("0" * 32, "0" * 16, "none")


class Scope:
    """One piece of a run. Use it with `with` or `async with`, as a decorator, or by hand.

    Nothing here raises: a fault goes to the `on_error` of its `telemetry`.
    """

    __slots__ = (
        "__weakref__", "_activation", "_node", "_options", "_payload", "_recorder", "_source",
        "telemetry",
    )  # fmt: skip

    def __init__(
        self, telemetry: Telemetry, payload: Start, options: Any, source: str = "scope"
    ) -> None:
        self.telemetry = telemetry
        self._recorder: Recorder = telemetry._recorder
        self._payload = payload
        self._options: Any = options
        self._source = source
        self._node: Node | None = None
        self._activation: Activation | None = None

    def start(self) -> Scope:
        """Starts the scope without making it current."""
        self._open(*context.current())
        return self

    def _open(self, now: Context, top: Activation | None) -> None:
        options, recorder = self._options, self._recorder
        if options is None:
            return
        self._options = None
        parent = options.get("parent")
        origin = None if parent is None else origin_of(recorder, parent, now)
        origin = origin or parents.implied(recorder, now, top)
        self._node = recorder.open(self._payload, options, origin, self._source)

    def record(self, **fields: Unpack[Recorded]) -> None:
        """Records results. The latest value of each field wins, and `attributes` add up."""
        if self._node is not None:
            self._recorder.fields.record(self._node, fields)
        elif self._options is not None:
            self._recorder.report("record() came before the scope started; it is ignored")

    def note(self, payload: Note) -> None:
        """Files a point event or an evaluator row on this scope."""
        self._recorder.notes.file(self._node, payload, self._recorder.open_nodes)

    def chunk(self) -> None:
        """Times a chat's stream. Call it as each chunk arrives."""
        node = self._node
        if node is None or node.ended or type(node.payload) is not Chat:
            return
        now, tally, metrics = node.run.now(), node.tally, self._recorder.metrics
        if tally.last_chunk_ns is None:
            node.recorded["time_to_first_chunk"] = max(now - node.start_ns, 0) / 1e9
        elif metrics.wanted:
            metrics.chunk(node, max(now - tally.last_chunk_ns, 0) / 1e9)
        tally.last_chunk_ns = now

    def end(self, **fields: Unpack[Recorded]) -> None:
        """Records any `fields` and ends the scope. A second call does nothing."""
        node = self._node
        if node is not None and not node.ended:
            if fields:
                self._recorder.fields.record(node, fields)
            self._recorder.close(node)

    def _end_with(self, error: BaseException | None) -> None:
        node = self._node
        if node is not None and not node.ended:
            if error is not None:
                self._recorder.fields.error(node, error, escaping=True)
            self._recorder.close(node)

    def _activated(self) -> Activation | None:
        node = self._node
        return Activation(self, self._recorder, node, *context.current()) if node else None

    @contextmanager
    def activate(self) -> Iterator[Scope]:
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
        return _NOWHERE if self._node is None else ref_of(self._node, self._recorder.ref_key)

    def __enter__(self) -> Scope:
        now, top = context.current()
        self._open(now, top)
        node = self._node
        if node is None:
            return self
        if node.ended or self._activation is not None:
            self._recorder.report("a %s scope was entered twice; it has one span", node.kind)
        else:
            self._activation = Activation(self, self._recorder, node, now, top)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        activation, self._activation = self._activation, None
        if activation is not None:
            activation.leave()
        self._end_with(error)

    async def __aenter__(self) -> Scope:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def __call__(self, function: F) -> F:
        """Traces each call of `function` in a scope like this one."""
        from runspan.scopes.decorator import decorate

        return decorate(self, function)  # type: ignore[no-any-return]


@guarded("reading parent=")
def origin_of(recorder: Recorder, parent: Any, now: Context) -> Origin:
    if isinstance(parent, Scope):
        if parent._recorder is recorder and parent._node is not None:
            return parents.under(parent._node, now)
        parent = parent.ref
    return parents.named(parent, now, recorder.open_nodes, recorder.ref_key, recorder.report)


def current_scope() -> Scope | None:
    """The innermost scope that is current here, or None."""
    top = context.current()[1]
    return None if top is None else top.scope
