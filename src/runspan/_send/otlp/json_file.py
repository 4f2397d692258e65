"""Appends to a file of OTLP/JSON, one request per line."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from runspan._core import forks
from runspan._send.otlp import json_requests
from runspan._send.otlp.signals import Answer, Encoding, Signal, grouped
from runspan._send.queue.items import ROOM_WAIT_FOR_A_FILE_S
from runspan._send.sinks.appending import AppendFile, StrPath, opened

LINE_BYTES = 4 * 2**20


def as_lines(spans: Sequence[ReadableSpan]) -> Iterator[bytes]:
    """The spans as OTLP/JSON requests, each of at most `LINE_BYTES` unless it has one span."""
    encoding = json_requests.Encoding("traces")
    items = (((s.resource, s.instrumentation_scope), encoding.span(s)) for s in spans)
    line = encoding.request(grouped(items))
    if len(line) <= LINE_BYTES or len(spans) == 1:
        yield line
    else:
        yield from as_lines(spans[: len(spans) // 2])
        yield from as_lines(spans[len(spans) // 2 :])


class FileTransport:
    """Appends requests to a file, which it opens at once so that a bad path raises early."""

    timeout_s = 10.0
    room_wait_s = ROOM_WAIT_FOR_A_FILE_S

    def __init__(self, path: StrPath | AppendFile, signal: Signal) -> None:
        self._file = opened(path)
        self.address = self._file.name
        self.encoding: Encoding = json_requests.Encoding(signal)

    def send(self, request: bytes) -> Answer:
        self._file.append(request)
        return Answer()

    def close(self) -> None:
        self._file.close()


class JsonFileExporter(SpanExporter):
    """Appends to `path`, which is opened here so that a bad one raises at set-up."""

    def __init__(self, path: StrPath | AppendFile) -> None:
        self._transport = FileTransport(path, "traces")
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        """A forked process gets a lock of its own."""
        self._lock = threading.Lock()

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        """Raises `OSError` if the disk refuses, having written none of the spans."""
        data = b"".join(as_lines(spans))
        with self._lock:
            self._transport.send(data)
        return SpanExportResult.SUCCESS

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True

    def shutdown(self) -> None:
        with self._lock:
            self._transport.close()
