"""Prints each event as a line."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TextIO

from runspan._core import arguments
from runspan._core.events import Envelope
from runspan._send.sinks.envelopes import to_json

_CONTROLS = (*range(32), *range(127, 160), *range(0x2028, 0x202F), *range(0x2066, 0x206A))
_ESCAPES = {code: f"\\u{code:04x}" for code in _CONTROLS}


def printable(text: str) -> str:
    """The text with nothing in it that a terminal would obey. JSON stays valid."""
    return text.translate(_ESCAPES)


class ConsoleSink:
    """One JSON line per event, on stderr. Control characters are escaped, a formatter's too."""

    name = "console"
    capabilities = ("events", "logs")
    detach = "forget"  # A pipe that nobody reads must not hold up the run.

    def __init__(
        self, stream: TextIO | None = None, formatter: Callable[[Envelope], str] | None = None
    ) -> None:
        arguments.has_method("stream", stream, "write", "a text stream")
        arguments.has_method("formatter", formatter, "__call__", "a function of an envelope")
        self._stream = stream
        self._format = formatter or (lambda envelope: to_json(envelope).decode())

    def __call__(self, envelope: Envelope) -> None:
        stream = self._stream or sys.stderr
        stream.write(printable(self._format(envelope)) + "\n")
        stream.flush()
