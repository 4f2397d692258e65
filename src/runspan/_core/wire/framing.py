"""Cuts the bytes of a streamed body into its events, wherever the network happened to cut them."""

from __future__ import annotations

import base64
import re
import struct
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

END_MARKER = "[DONE]"

_ONE_EVENT = re.compile(rb"(?:event:.*\n)?data: (\{.*)\n\r?\n")
_decode = msgspec.json.Decoder().decode
_LINE_STARTS = (b"data", b"event", b"id", b"retry", b":")


class ServerSentEvents:
    """Splits a body of server-sent events into their JSON data.

    https://html.spec.whatwg.org/multipage/server-sent-events.html
    """

    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._data: list[bytes] = []
        self.is_other_text: bool | None = None  # whether its first line is no part of an event

    def feed(self, block: bytes) -> Iterable[Any]:
        """The JSON of each event that the block completes, or `END_MARKER`."""
        is_between_events = self.is_other_text is False and not (self._data or self._unfinished)
        if is_between_events and (whole := _ONE_EVENT.fullmatch(block)):
            return (_decode(whole[1]),)
        return self._line_by_line(block)

    def _line_by_line(self, block: bytes) -> Iterator[Any]:
        *lines, rest = block.split(b"\n")
        if lines:
            lines[0] = b"".join((*self._unfinished, lines[0]))
            self._unfinished.clear()
        if rest:
            self._unfinished.append(rest)
        if lines and self.is_other_text is None and (opening := lines[0].strip()):
            self.is_other_text = not opening.startswith(_LINE_STARTS)
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].strip())
            elif self._data and not line.strip():
                data, self._data = b"\n".join(self._data), []
                if data:
                    yield END_MARKER if data.startswith(b"[DONE]") else msgspec.json.decode(data)

    def finish(self) -> Iterator[Any]:
        """Yields the last event, if the body ended without a blank line."""
        return self._line_by_line(b"\n\n")


class AmazonEvents:
    """Splits a body in Amazon's event stream encoding, as InvokeModel sends it.

    https://smithy.io/2.0/aws/amazon-eventstream.html
    """

    is_other_text = False

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, block: bytes) -> Iterator[Any]:
        self._buffer += block
        while len(self._buffer) >= 12:
            size, headers_size = struct.unpack_from(">II", self._buffer)
            if len(self._buffer) < size:
                return
            payload = msgspec.json.decode(self._buffer[12 + headers_size : size - 4])
            del self._buffer[: max(size, 12)]
            if "bytes" in payload:
                yield msgspec.json.decode(base64.b64decode(payload["bytes"]))
            else:
                yield {"type": "error", "error": payload}

    def finish(self) -> Iterator[Any]:
        return iter(())
