"""A producer of events that have ids of their own."""

from __future__ import annotations

from runspan._core.events import Envelope, Event
from runspan._record.engine import context
from runspan._record.engine.emitting import IdSpace
from runspan._record.engine.engine import Engine
from runspan._record.engine.scores import Scores
from runspan._record.scopes.ref import Ref
from runspan._record.scopes.scope import Scope, origin_of


class Emitter:
    """What `Telemetry.emitter` returns. Its ids never meet those of another emitter."""

    def __init__(self, engine: Engine, scores: Scores) -> None:
        self._engine = engine
        self._ids = IdSpace(engine, scores)

    def emit(
        self,
        event: Event | Envelope,
        *,
        parent: Scope | Ref | str | None = None,
        source: str = "emit",
    ) -> None:
        """Records an event, or replays an envelope that a sink got.

        An event with no `parent_id` goes under `parent`, or else under the current scope.
        """
        origin = None if parent is None else origin_of(self._engine, parent, context.current()[0])
        self._ids.emit(event, origin, source)

    def close(self) -> None:
        """Ends the scopes that this emitter left open, as `abandoned`."""
        self._ids.abandon_open()

    def __enter__(self) -> Emitter:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
