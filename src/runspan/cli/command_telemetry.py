"""A command's telemetry, with its outputs open."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any, TextIO

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from runspan._core.lines import FormatError
from runspan._read.loading.recorders import ToTelemetry
from runspan._read.traces.saved import SavedSpan, readable
from runspan._read.traces.trace import in_memory
from runspan._record.connect import destination_named, settings_for
from runspan._record.telemetry import Telemetry
from runspan._send.otlp.destinations import Destination, File
from runspan._send.otlp.file_gate import FileGate
from runspan._send.otlp.pipeline import Pipeline
from runspan._send.queue.exits import DEADLINE_S
from runspan._send.sinks import FileSink
from runspan._send.sinks.appending import AppendFile
from runspan.cli import messages, output_files
from runspan.cli.outputs import Outputs

_CLOSING_S = 120.0
_FAULTS_SAID = 5


class CommandTelemetry:
    """A command's `Telemetry` and its outputs. `failed` says whether anything was lost.

    With no output named, the spans are kept to be drawn.
    """

    def __init__(self, outputs: Outputs, files: list[AppendFile]) -> None:
        self.drawn = InMemorySpanExporter()  # type: ignore[no-untyped-call,unused-ignore]
        self.failed = False
        self.draws = not (outputs.destination() or outputs.is_written())
        self._outputs = outputs
        self._files = files
        self._faults = self._log_documents = 0
        self._pipeline = Pipeline(
            outputs.service_name, samples_all=outputs.local, on_error=_said_at_the_end
        )
        destination = self._open_outputs()
        if self.draws:
            self._pipeline.processors.append(SimpleSpanProcessor(self.drawn))
        self.provider = self._pipeline.tracer_provider()
        self._pipeline.start()
        self.telemetry = self._telemetry(settings_for(destination))
        privacy = self.telemetry._engine.gate.privacy
        self._gate = FileGate(privacy, self.telemetry._report, self._send)
        self.receiver = ToTelemetry(self.telemetry, on_spans=self._send_on)

    def _open_outputs(self) -> Destination | None:
        outputs, destination = self._outputs, None
        if name := outputs.destination():
            options = {"endpoint": outputs.endpoint}
            self._add_route(destination := destination_named(name, outputs.service_name, options))
        if outputs.config:
            _preflight(outputs.config)
        if path := outputs.otlp_json:
            self._add_route(File(path if outputs.appends else self._replace(path)))
        return destination

    def _replace(self, name: str) -> AppendFile:
        self._files.append(output_files.opened(name, live=self._outputs.live))
        return self._files[-1]

    def _add_route(self, destination: Destination) -> None:
        self._pipeline.send_spans(destination, applies_policy=False, waits=not self._outputs.live)

    def _telemetry(self, asked: dict[str, Any]) -> Telemetry:
        outputs = self._outputs
        privacy = outputs.privacy()
        arguments: dict[str, Any] = {
            "tracer_provider": self.provider,
            "privacy": replace(privacy, conversation_id="raw") if self.draws else privacy,
            "profile": outputs.profile or asked.get("profile"),
            "prices": outputs.prices or asked.get("prices", False),
            "sinks": asked["sinks"],
            "threads": False,
            "on_error": self._fault,
        }
        if outputs.trace:
            arguments["sinks"].append(FileSink(self._replace(outputs.trace)))
        if outputs.config:
            from runspan._record.config.loading import load

            return load(outputs.config, **arguments)
        return Telemetry(**arguments)

    def _send_on(self, spans: Sequence[SavedSpan]) -> None:
        """Sends finished spans on, once the privacy policy has been applied to them."""
        if not self._pipeline.processors:
            raise FormatError("it holds finished spans, which a trace file or a sink cannot take")
        for span in spans:
            if (
                span.provenance == "log"
            ):  # Its messages are of a span that has been sent on already.
                self._log_documents += 1
            else:
                self._gate.put(readable(span))

    def _send(self, span: ReadableSpan | None) -> None:
        if span is None:
            self.failed = True
            return
        for processor in self._pipeline.processors:
            processor.on_end(span)

    def _fault(self, error: Exception) -> None:
        self._faults += 1
        if self._faults <= _FAULTS_SAID:
            messages.say(error)

    def catch_up(self) -> None:
        """Lets the sinks' queues drain, since a file is read faster than a run happens."""
        if (self._outputs.trace or self._outputs.config) and not self.failed:
            self.failed = not self.telemetry._hub.flush(monotonic() + _CLOSING_S)

    def close(self) -> None:
        """Sends what is waiting, closes the outputs, and says what was lost."""
        self._gate.finish()
        deadline = monotonic() + (DEADLINE_S if self._outputs.live else _CLOSING_S)
        self.telemetry._providers.closed_elsewhere = [self.provider]
        stats = self.telemetry.close(deadline - monotonic())
        for route in self._pipeline.routes:
            route.deadline = None if self._outputs.live else deadline
        self.provider.shutdown()
        if self._log_documents:
            messages.say(f"only spans are sent on; log documents left out: {self._log_documents}")
        if self._faults > _FAULTS_SAID:
            messages.say(f"and {self._faults - _FAULTS_SAID} more faults")
        for ledger in (route.ledger for route in self._pipeline.routes):
            if ledger.report.first and not ledger.lost:
                messages.say(ledger.report.first[0])
        lost = any(route.ledger.lost for route in self._pipeline.routes)
        self.failed |= lost or bool(stats.pending) or not stats.ok

    def draw(self, file: TextIO | None = None) -> None:
        if spans := self.drawn.get_finished_spans():
            from runspan.cli import waterfall  # It loads rich.

            waterfall.draw(in_memory(spans), file=file)


def _said_at_the_end(error: Exception) -> None:
    """Ignores a route's fault, because its losses are said once, with their total."""


def _preflight(config: str) -> None:
    from runspan._record.config.files import ConfigError
    from runspan._record.config.loading import preflight

    if errors := preflight(config).errors:
        raise ConfigError("\n".join(errors))


def _session(outputs: Outputs, files: list[AppendFile]) -> CommandTelemetry:
    """Opens the outputs. For `exec`, a bad `OTEL_*` variable is ignored, so the command runs."""
    try:
        return CommandTelemetry(outputs, files)
    except Exception as error:
        if not (outputs.live and outputs.destination()) or outputs.to or outputs.endpoint:
            raise
        messages.say(f"the OTEL_* variables are ignored: {messages.cause_of(error)}")
    return CommandTelemetry(replace(outputs, local=True), files)


def _session_or_exit(outputs: Outputs, files: list[AppendFile]) -> CommandTelemetry:
    try:
        return _session(outputs, files)
    except OSError as error:
        messages.fail(f"{error.filename}: {messages.cause_of(error)}")
    except (ValueError, ImportError) as error:
        *others, last = str(error).splitlines()
        for line in others:
            messages.say(line)
        messages.fail(last)


@contextmanager
def opened(outputs: Outputs, inputs: Sequence[Path] = ()) -> Iterator[CommandTelemetry]:
    """A block with the outputs open. Their files are moved into place when it ends."""
    outputs.refuse_to_destroy(inputs)
    files: list[AppendFile] = []
    is_whole = False
    try:
        with closing(_session_or_exit(outputs, files)) as session:
            yield session
        is_whole = not session.failed
    finally:
        for file in files:
            with messages.reading(file.path):
                output_files.finish(file, is_whole=is_whole)
