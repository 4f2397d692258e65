"""Reads a model's reply from an httpx response, as the application itself reads the bytes.

That is below the client's own parsing, so it works however the reply is taken: parsed, raw, as
a stream of events or of lines, or by a `parse()` that then raises.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from copy import copy
from time import perf_counter_ns
from typing import Any

import msgspec

from runspan._core.wire.framing import AmazonEvents, ServerSentEvents
from runspan._record.integrations import ModelCall
from runspan._record.integrations.buffered_events import BufferedEvents, give_events

_FRAMINGS: dict[str, Any] = {"event-stream": ServerSentEvents, "amazon.eventstream": AmazonEvents}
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
        body.keep(response.content)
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
    """Collects a body's blocks as they pass, and reads them as events or as one JSON reply."""

    def __init__(self, call: ModelCall, content_type: str, streamed: bool) -> None:
        self._call = call
        framing = next((f for mark, f in _FRAMINGS.items() if mark in content_type), None)
        if framing is None and streamed and "json" not in content_type:
            framing = ServerSentEvents
        self.has_events = framing is not None
        self._framing: Any = framing and framing()
        self._buffer = BufferedEvents(call, self._framing.feed) if self._framing else None
        self._blocks: list[bytes] = []
        self._unread: Iterator[bytes] = iter(())
        self._reading = False
        self.keep: Callable[[bytes], object]
        if self._buffer is not None:
            self.keep = self._buffer.event
        elif content_type.startswith(_NO_JSON):
            self.keep = lambda block: None
        else:
            self.keep = self._blocks.append

    def tee(self, blocks: Iterator[bytes], sized: object) -> Iterator[bytes]:
        """Yields the blocks to the application, and keeps each for parsing."""
        try:
            self._reading = True
            for block in blocks:
                self._reading = False
                for piece in self._pieces(block, sized):
                    self.keep(piece)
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
                    self.keep(piece)
                    yield piece
                self._reading = True
        except BaseException as error:
            self._stopped(error)
            raise
        self.drained()

    def _pieces(self, block: bytes, sized: object) -> Iterable[bytes]:
        """Splits a block into single events, to know how far a reader that leaves had come."""
        if sized or not self.has_events or block.find(b"\n\n", 0, -1) == -1:
            return (block,)
        *whole, rest = block.split(b"\n\n")
        pieces = [event + b"\n\n" for event in whole]
        self._unread = iter([*pieces, rest] if rest else pieces)
        return self._unread

    def _flush(self) -> None:
        if self._buffer is not None:
            self._buffer.flush()

    def drained(self) -> None:
        """Ends the call once the whole body has been read."""
        self._reading = False
        self._flush()
        if self.has_events and not self._call.complete:
            give_events(self._call, [(self._framing, perf_counter_ns())], _last_event)
            if self._framing.is_other_text and not self._call.complete:
                self._call.unreadable()
        elif self._blocks:
            body = b"".join(self._blocks)
            self._blocks.clear()
            _read_whole(self._call, body)
        self._call.drained()

    def _stopped(self, error: BaseException) -> None:
        self._reading = False
        if isinstance(error, GeneratorExit):
            self.closed()
        else:
            self._flush()
            self._call.fail(error)

    def close_with(self, close: Callable[[], Any]) -> Any:
        self.closed()
        return close()

    def closed(self, *, dropped: bool = False) -> None:
        """Ends the call because the application has closed or dropped the response.

        httpx also closes a body while it reads the last bytes, and that is ignored here.
        """
        if self._reading or not self._call.may_close():
            return
        self._flush()
        early = not self._call.complete
        if self._buffer is not None:
            # What has arrived was billed. The application may still read it, so this takes a copy.
            self._buffer.add_unread(copy(self._unread))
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
