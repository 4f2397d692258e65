"""The trace file: one envelope per line."""

from __future__ import annotations

from msgspec.structs import replace

from runspan._core import arguments
from runspan._core.events import Envelope
from runspan._send.delivery.buffered import TO_A_FILE, BufferedSink
from runspan._send.queue.items import Item
from runspan._send.sinks.appending import AppendFile, StrPath, opened
from runspan._send.sinks.envelopes import to_json

_SMALLEST_BATCH_BYTES = 32 * 1024


class FileSink(BufferedSink):
    """Appends to `path`, which is opened here so that a bad one raises at set-up.

    With `max_bytes`, a full file moves to `<path>.1`. Only one process may rotate a path.
    """

    name = "file"
    _batching = TO_A_FILE

    def __init__(self, path: StrPath | AppendFile, *, max_bytes: int | None = None) -> None:
        if max_bytes is not None:
            arguments.positive("max_bytes", max_bytes)
            batch_bytes = max(max_bytes // 8, _SMALLEST_BATCH_BYTES)  # Files rotate between them.
            self._batching = replace(TO_A_FILE, bytes=min(batch_bytes, TO_A_FILE.bytes))
        self._max_bytes = max_bytes
        self._file = opened(path)
        super().__init__()

    def _encode(self, envelope: Envelope) -> bytes:
        return to_json(envelope)

    def _send(self, batch: list[Item]) -> None:
        lines = b"\n".join([*(item.data for item in batch), b""])
        self._file.follow_path()
        if self._max_bytes and (size := self._file.size()) and size + len(lines) > self._max_bytes:
            self._file.rotate()
        self._file.append(lines)

    def _close(self) -> None:
        self._file.close()
