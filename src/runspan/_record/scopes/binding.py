"""Identity and labels for the runs that start inside a block."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar, Token
from typing import Any, NamedTuple

from opentelemetry.context import Context, attach

from runspan._core.faults import guarded
from runspan._record.engine import bindings, context
from runspan._record.engine.engine import Engine


class _Entry(NamedTuple):
    """One entry into a `Binding`, with what is needed to leave it."""

    binding: Binding
    token: Token[Context]
    bound: bindings.BoundValues


# The blocks that this thread or task is inside. Several may be inside one `Binding`.
_entries: ContextVar[tuple[_Entry, ...]] = ContextVar("runspan bindings", default=())


class Binding:
    """What `Telemetry.bind` returns. Use it with `with` or `async with`. It makes no span."""

    def __init__(self, engine: Engine, options: Mapping[str, Any]) -> None:
        self.report = engine.report
        self._engine = engine
        self._options = options

    @guarded("binding an identity")
    def __enter__(self) -> None:
        engine = self._engine
        inner, bound = bindings.bind(*context.current(), engine, self._options, engine.gate)
        _entries.set((*_entries.get(), _Entry(self, attach(inner), bound)))

    def __exit__(self, *exception: object) -> None:
        entries = _entries.get()
        if own := next((entry for entry in reversed(entries) if entry.binding is self), None):
            _entries.set(tuple(entry for entry in entries if entry is not own))
            context.restore(own.token)
            while own.bound.on_end:
                own.bound.on_end.pop()()

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, *exception: object) -> None:
        self.__exit__()
