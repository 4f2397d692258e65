"""Appends spans to a file of OTLP/JSON, one request per line."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator, Sequence

import msgspec
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from runspan import forks
from runspan.export import json_requests
from runspan.sinks.appending import AppendFile, StrPath, opened

LINE_BYTES = 4 * 2**20

_encode = msgspec.json.Encoder().encode


class JsonFileExporter(SpanExporter):
    """Appends to `path`, which is opened here so that a bad one raises at set-up."""

    def __init__(self, path: StrPath | AppendFile) -> None:
        self._file = opened(path)
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        """A forked process gets a lock of its own."""
        self._lock = threading.Lock()

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        """Raises `OSError` if the disk refuses, having written none of the spans."""
        data = b"".join(_lines(spans))
        with self._lock:
            self._file.append(data)
        return SpanExportResult.SUCCESS

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True

    def shutdown(self) -> None:
        with self._lock:
            self._file.close()


def line_of(request: json_requests.Json) -> bytes:
    try:
        return _encode(request) + b"\n"
    except UnicodeEncodeError:  # half of a surrogate pair, in another library's span
        return json.dumps(request, ensure_ascii=False).encode(errors="replace") + b"\n"


def _lines(spans: Sequence[ReadableSpan]) -> Iterator[bytes]:
    line = line_of(json_requests.of_spans(spans))
    if len(line) <= LINE_BYTES or len(spans) == 1:
        yield line
    else:
        yield from _lines(spans[: len(spans) // 2])
        yield from _lines(spans[len(spans) // 2 :])
