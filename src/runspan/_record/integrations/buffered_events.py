"""Buffers the raw pieces of a model's stream, so that a chunk costs an append."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from time import perf_counter_ns
from typing import Any

from runspan._core.wire.framing import END_MARKER
from runspan._record.integrations import ModelCall

_BUFFER_BYTES = 64 * 1024


class BufferedEvents:
    """Keeps pieces of a stream with their times, and gives their events to a call in bulk.

    `events_in` parses one piece. A piece must be bytes or text, since the application could change
    an object before it is read. This is also a listener for `watched`.
    """

    def __init__(self, call: ModelCall, events_in: Callable[[Any], Iterable[Any]]) -> None:
        self._call, self._events_in = call, events_in
        self._pieces: list[tuple[bytes | str, int]] = []
        self._room = 0  # The first event is read at once.
        self._size = 0
        self._last_ns = 0
        call.expect_stream()
        if call.own is False:  # The chat that it fills in may end before the stream does.
            call.scope.on_end(self.flush)

    def event(self, piece: bytes | str) -> None:
        """Keeps a piece, and flushes if the buffer is full."""
        self._pieces.append((piece, perf_counter_ns()))
        self._size += len(piece)
        if self._size > self._room:
            self.flush()

    def flush(self) -> None:
        """Parses the pieces that are waiting, and gives their events to the call."""
        pieces, self._pieces, self._size = self._pieces, [], 0
        if pieces:
            self._last_ns = pieces[-1][1]
        if give_events(self._call, pieces, self._events_in):
            self._room = _BUFFER_BYTES

    def add_unread(self, pieces: Iterable[bytes | str]) -> None:
        """Gives the call pieces that were never read, at the time of the one they came with."""
        self.flush()
        give_events(self._call, [(piece, self._last_ns) for piece in pieces], self._events_in)

    def drained(self) -> None:
        self.flush()
        self._call.drained()

    def left(self) -> None:
        self.flush()
        self._call.left()

    def fail(self, error: BaseException) -> None:
        self.flush()
        self._call.fail(error)


def give_events(
    call: ModelCall, pieces: Iterable[tuple[Any, int]], events_in: Callable[[Any], Iterable[Any]]
) -> bool:
    """Parses timed pieces, gives their events to the call, and returns whether there were any."""
    timed = []
    for piece, time_ns in pieces:
        try:
            for event in events_in(piece):
                if event is END_MARKER:
                    call.mark_end()
                else:
                    timed.append((event, time_ns))
        except Exception as error:
            call.unreadable(error)
    if timed:
        try:
            call.events(timed)
        except Exception as error:
            call.unreadable(error)
    return bool(timed)
