"""Files of what has been traced before: runspan's own events, and anyone's spans."""

from __future__ import annotations

from typing import cast

from runspan._core.lines import Record
from runspan._read.loading import documents, shapes
from runspan._read.loading.recorders import Receiver
from runspan._record.coding_agents import Moment
from runspan._record.coding_agents.parser import Parser, RecordError
from runspan._send.sinks import envelopes, recording


class Traced(Parser):
    """The base of the parsers for traced data, which has its own ids and times.

    A run may go on in another file, so the end of a file ends nothing.
    """

    root = None

    @property
    def receiver(self) -> Receiver:
        return cast(Receiver, self.source.recorder)

    def finish(self, exit_code: int | None = None) -> None:
        pass


class TraceFile(Traced):
    """The parser of runspan's trace files."""

    name = "runspan-trace"

    @staticmethod
    def recognises(record: Record) -> bool:
        return envelopes.is_envelope(record)

    def read(self, record: Record, at: Moment) -> bool:
        envelope = envelopes.from_record(record) if self.recognises(record) else None
        if envelope is not None:
            self.receiver.replay(envelope)
        return envelope is not None


class RecordingFile(Traced):
    """The parser of runspan's recordings."""

    name = "runspan-recording"

    @staticmethod
    def recognises(record: Record) -> bool:
        return recording.is_recording(record)

    def read(self, record: Record, at: Moment) -> bool:
        if known := self.recognises(record):
            for envelope in recording.replayed(record):
                self.receiver.replay(envelope)
        return known


class SpanFile(Traced):
    """The parser of finished spans, in OTLP/JSON or any other known shape."""

    name = "otlp-json"

    @staticmethod
    def recognises(record: Record) -> bool:
        return documents.has_signals(record)

    def read(self, record: Record, at: Moment) -> bool:
        spans, damage = documents.spans_in(record)
        if not (spans or damage or shapes.is_request(record)):
            return False
        if spans:
            self.receiver.forward(spans)
        if damage is not None:
            raise RecordError(damage, is_partly_read=bool(spans))
        if not spans:
            self.source.report._no_use(documents.why_no_spans(record))
        return True
