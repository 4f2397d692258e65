"""Identity and labels for the runs that start inside a block."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import Token
from typing import Any

from opentelemetry.context import Context, attach

from runspan.engine import context, identity
from runspan.engine.engine import Engine
from runspan.faults import guarded


class Binding:
    """What `Telemetry.bind` returns. Use it with `with` or `async with`. It makes no span."""

    def __init__(self, engine: Engine, options: Mapping[str, Any]) -> None:
        self.report = engine.report
        self._engine = engine
        self._options = options
        self._tokens: list[Token[Context] | None] = []

    @guarded("binding an identity")
    def _attach(self) -> Token[Context]:
        now, engine = context.current()[0], self._engine
        return attach(identity.with_binding(now, engine, self._options, engine.gate))

    def __enter__(self) -> None:
        self._tokens.append(self._attach())

    def __exit__(self, *exception: object) -> None:
        if (token := self._tokens.pop()) is not None:
            context.restore(token)

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, *exception: object) -> None:
        self.__exit__()
