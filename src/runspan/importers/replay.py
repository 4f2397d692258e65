"""runspan's own trace files and recordings, replayed with their ids and times."""

from __future__ import annotations

from runspan.events import Ended, Envelope, Result, Started
from runspan.importers.parser import Parser
from runspan.importers.steps import Batch, Moment
from runspan.lines import Record
from runspan.sinks import envelopes, recording
from runspan.telemetry import Telemetry


class TraceFile(Parser):
    name = "runspan-trace"

    @staticmethod
    def recognises(record: Record) -> bool:
        return envelopes.is_envelope(record)

    def read(self, record: Record, at: Moment) -> bool:
        envelope = envelopes.from_record(record) if self.recognises(record) else None
        if envelope is not None:
            self._replay(envelope)
        return envelope is not None

    def _replay(self, envelope: Envelope) -> None:
        batch, event = self.source.batch, envelope.event
        self.source.telemetry.emit(envelope, parent=self.source.parent)
        if isinstance(event, Started):
            batch.unfinished[event.id] = envelope.run_id
        elif isinstance(event, Ended):
            batch.unfinished.pop(event.id, None)
        if batch.unfinished:
            batch.last_heard[envelope.run_id] = envelope.time_ns
        else:
            batch.last_heard.clear()

    def finish(self, exit_code: int | None = None) -> None:
        """A run may go on in the next file of a rotation, so `abandon` ends what stays open."""


class RecordingFile(TraceFile):
    name = "runspan-recording"

    @staticmethod
    def recognises(record: Record) -> bool:
        return recording.is_recording(record)

    def read(self, record: Record, at: Moment) -> bool:
        if known := self.recognises(record):
            for envelope in recording.replayed(record):
                self._replay(envelope)
        return known


def abandon(telemetry: Telemetry, batch: Batch) -> None:
    """Ends the scopes whose writer died, at the time when their run was last heard of."""
    while batch.unfinished:
        scope, run = batch.unfinished.popitem()
        result, time_ns = Result(outcome="abandoned"), batch.last_heard.get(run)
        telemetry.emit(Ended(id=scope, payload=result, time_ns=time_ns, estimated=True))
