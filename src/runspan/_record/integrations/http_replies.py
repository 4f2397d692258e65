"""Reads a model's reply from an httpx response, as the application itself reads the bytes.

That is below the client's own parsing, so it works however the reply is taken: parsed, raw, as
a stream of events or of lines, or by a `parse()` that then raises.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from time import perf_counter_ns
from typing import Any

import msgspec

from runspan._core.wire.framing import END_MARKER, AmazonEvents, ServerSentEvents
from runspan._record.integrations import ModelCall

_FRAMINGS = {"event-stream": ServerSentEvents, "amazon.eventstream": AmazonEvents}
_BULK_BYTES = 64 * 1024
_NO_JSON = ("audio/", "video/", "image/", "text/plain", "text/vtt", "application/octet-stream")


def follow(response: Any, content_type: str, call: ModelCall, *, streamed: bool) -> None:
    """Reads a response's body now if it has arrived, or else as the application reads it.

    `streamed` says that the request asked for events.
    """
    if response.is_closed and content_type.startswith("application/json"):
        _read_whole(call, response.content)
        call.drained()
        return
    body = _Body(call, content_type, streamed)
    if response.is_closed and not body.has_events:
        body.feed(response.content)
        body.drained()
        return
    iter_bytes, aiter_bytes = response.iter_bytes, response.aiter_bytes
    close, aclose = response.close, response.aclose
    response.iter_bytes = lambda chunk_size=None: body.tee(iter_bytes(chunk_size), chunk_size)
    response.aiter_bytes = lambda chunk_size=None: body.atee(aiter_bytes(chunk_size), chunk_size)
    response.close = lambda: body.close_with(close)
    response.aclose = lambda: body.close_with(aclose)
    call.on_drop(response, body.on_dropped)


def _read_whole(call: ModelCall, body: bytes) -> None:
    try:
        call.reply(msgspec.json.decode(body))
    except (ValueError, RecursionError) as error:
        call.unreadable(error)


class _Body:
    """Collects a body's blocks with their times as they pass, and parses them in bulk."""

    def __init__(self, call: ModelCall, content_type: str, streamed: bool) -> None:
        self._call = call
        self._is_json = not content_type.startswith(_NO_JSON)
        framing = next((f for mark, f in _FRAMINGS.items() if mark in content_type), None)
        if framing is None and streamed and "json" not in content_type:
            framing = ServerSentEvents
        self._events: Any = framing and framing()
        self.has_events = framing is not None
        self._blocks: list[bytes] = []
        self._unread: Iterator[bytes] = iter(())
        self._reading = False
        self._waiting: list[tuple[bytes, int]] = []
        self._waiting_bytes = 0
        self._most_waiting_bytes = 0  # The first event is read at once.
        if self.has_events:
            call.expect_stream()
            if call.own is False:  # The chat that it fills in may end before the stream does.
                call.scope.on_end(self._parse_waiting)

    def tee(self, blocks: Iterator[bytes], sized: object) -> Iterator[bytes]:
        """Yields the blocks to the application, and keeps each for parsing."""
        try:
            self._reading = True
            for block in blocks:
                self._reading = False
                for piece in self._pieces(block, sized):
                    self.feed(piece)
                    yield piece
                self._reading = True
        except BaseException as error:
            self._stopped(error)
            raise
        self.drained()

    async def atee(self, blocks: AsyncIterator[bytes], sized: object) -> AsyncIterator[bytes]:
        try:
            self._reading = True
            async for block in blocks:
                self._reading = False
                for piece in self._pieces(block, sized):
                    self.feed(piece)
                    yield piece
                self._reading = True
        except BaseException as error:
            self._stopped(error)
            raise
        self.drained()

    def _pieces(self, block: bytes, sized: object) -> Iterable[bytes]:
        """Splits a block into single events, to know how far a reader that leaves had come."""
        if sized or not self.has_events or b"\n\n" not in block[:-1]:
            return (block,)
        *whole, rest = block.split(b"\n\n")
        pieces = [event + b"\n\n" for event in whole]
        self._unread = iter([*pieces, rest] if rest else pieces)
        return self._unread

    def feed(self, block: bytes) -> None:
        """Keeps a block. Events are parsed once enough of them are waiting."""
        if self.has_events:
            self._waiting.append((block, perf_counter_ns()))
            self._waiting_bytes += len(block)
            if self._waiting_bytes > self._most_waiting_bytes:
                self._parse_waiting()
        elif self._is_json:
            self._blocks.append(block)

    def _parse_waiting(self) -> None:
        """Parses the blocks that are waiting."""
        if self._waiting:
            waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
            self._parse(waiting, self._events.feed)

    def _parse(
        self, blocks: list[tuple[bytes, int]], events_in: Callable[[bytes], Iterable[Any]]
    ) -> None:
        """Cuts timed blocks into events, and gives those to the call."""
        timed = []
        for block, time_ns in blocks:
            try:
                for event in events_in(block):
                    if event is END_MARKER:
                        self._call.mark_end()
                    else:
                        timed.append((event, time_ns))
            except Exception as error:
                self._call.unreadable(error)
        if timed:
            self._most_waiting_bytes = _BULK_BYTES
            try:
                self._call.events(timed)
            except Exception as error:
                self._call.unreadable(error)

    def drained(self) -> None:
        """Ends the call once the whole body has been read."""
        self._reading = False
        blocks, self._blocks = self._blocks, []
        if self.has_events:
            self._parse_waiting()
            if not self._call.complete:  # Its last event may lack only its blank line.
                self._parse([(b"", perf_counter_ns())], lambda _: _last_event(self._events))
            if self._events.is_other_text and not self._call.complete:
                self._call.unreadable()
        elif blocks:
            _read_whole(self._call, b"".join(blocks))
        self._call.drained()

    def _stopped(self, error: BaseException) -> None:
        self._reading = False
        if isinstance(error, GeneratorExit):
            self.closed()
        else:
            self._parse_waiting()
            self._call.fail(error)

    def close_with(self, close: Callable[[], Any]) -> Any:
        self.closed()
        return close()

    def closed(self, *, dropped: bool = False) -> None:
        """Ends the call because the application has closed or dropped the response.

        httpx also closes a body while it reads the last bytes, and that is ignored here.
        """
        if self._reading:
            return
        self._parse_waiting()
        early = not self._call.complete
        for piece in list(self._unread):  # It has arrived, and so was billed.
            self.feed(piece)
        self._parse_waiting()
        self._call.left(early=early, dropped=dropped)

    def on_dropped(self) -> None:
        """Ends the call of a response that was garbage collected."""
        self._reading = False
        self.closed(dropped=True)


def _last_event(framing: Any) -> Iterator[Any]:
    """The event that a stream ends on without its blank line, unless that event is torn."""
    try:
        yield from framing.finish()
    except ValueError:
        return
