"""Keeps the scope of a query or chat engine open until its streamed answer has been read."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from typing import Any

from runspan._core.wire import read
from runspan._record.integrations import Scope, watched

_STREAMS = ("chat_stream", "achat_stream", "response_gen")
_WRITERS = ("write_response_to_history_thread", "awrite_response_to_history_task")


class EngineStreams:
    """Follows the streams that engines return."""

    def __init__(self) -> None:
        self._being_written: dict[int, tuple[Any, Scope]] = {}  # by the id of each response

    def follow(self, response: Any, engine: Scope) -> bool:
        """Ends the engine's scope when the response's stream ends. False if it has none."""
        held = getattr(response, "__dict__", {})
        streams = (
            name for name in _STREAMS if isinstance(held.get(name), Iterator | AsyncIterator)
        )
        if (name := next(streams, None)) is None:
            return False
        engine.leave()
        if any(map(held.get, _WRITERS)):  # The engine reads it itself, into the chat's memory.
            self._being_written[id(response)] = response, engine
            self.returned(response, None)
        else:
            setattr(response, name, watched(held[name], _Answer(engine), reading=engine.activate))
        return True

    def returned(self, instance: Any, error: BaseException | None) -> None:
        """Ends an engine's scope if `instance` is its response, and is now complete."""
        if id(instance) not in self._being_written:
            return
        error = error or instance.exception
        if (error or instance.is_done) and (found := self._being_written.pop(id(instance), None)):
            found[1].record(output=instance.response or None)
            found[1].finish(error)


class _Answer:
    """Listens to an engine's stream, and records its text as the engine's output."""

    def __init__(self, engine: Scope) -> None:
        self._engine = engine
        self._pieces: list[str] = []

    def event(self, event: Any) -> None:
        piece = event if isinstance(event, str) else read(event, "delta")
        if self._engine.content and isinstance(piece, str):
            self._pieces.append(piece)

    def drained(self) -> None:
        self.fail(None)

    def left(self) -> None:
        self.fail(GeneratorExit())

    def fail(self, error: BaseException | None) -> None:
        self._engine.record(output="".join(self._pieces) or None)
        self._engine.finish(error)
