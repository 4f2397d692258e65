"""A command's telemetry, with its outputs open."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from time import monotonic
from typing import Any, TextIO

from msgspec.structs import replace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from runspan.backends.connecting import Route, route_to
from runspan.cli import messages, output_files
from runspan.cli.outputs import Outputs
from runspan.delivery.exits import DEADLINE_S
from runspan.export import JsonFileExporter, providers
from runspan.export.batching import Batcher
from runspan.export.foreign import ForeignGate
from runspan.export.guard import Guard
from runspan.export.limits import LIMITS, Limits
from runspan.export.losses import Losses
from runspan.faults import Reporter
from runspan.importers.recorders import ToTelemetry
from runspan.lines import FormatError
from runspan.otel import variables
from runspan.privacy.sharing import SharedPolicy
from runspan.sinks import FileSink
from runspan.sinks.appending import AppendFile
from runspan.telemetry import Telemetry
from runspan.traces import accounts
from runspan.traces import spans as finished

_CLOSING_S = 120.0
_FAULTS_SAID = 5
_SHOWN_CHARS = 2**20
_NEEDED = ("gcp.project_id", "openinference.project.name")


class Session:
    """`failed` says whether anything was lost. With no output named, spans are kept to be drawn."""

    def __init__(self, outputs: Outputs, files: list[AppendFile]) -> None:
        self.drawn = InMemorySpanExporter()  # type: ignore[no-untyped-call,unused-ignore]
        self.failed = False
        self.draws = not (outputs.destination() or outputs.is_written())
        self._outputs = outputs
        self._files = files
        self._faults = 0
        self._batchers: list[Batcher] = []
        self._route = route = self._open_outputs()
        self._processors: list[SpanProcessor] = [*self._batchers]
        if self.draws:
            self._processors.append(SimpleSpanProcessor(self.drawn))
        sampler = ALWAYS_ON if outputs.local else None
        self.provider = providers.tracer_provider(route.resource, sampler, self._processors)
        self.telemetry = self._telemetry(route)
        privacy, replayer = self.telemetry._engine.gate.privacy, None
        if outputs.local:  # What was traced before holds only what its writer let out.
            privacy = replace(privacy, content=True, tool_content=True, failed_tool_content=True)
            privacy = replace(privacy, max_content_chars=_SHOWN_CHARS)
            replayer = Telemetry(self.provider, privacy=privacy, prices=outputs.prices)
        self._gate = ForeignGate(SharedPolicy(privacy), self.telemetry._report, from_a_file=True)
        self.receiver = ToTelemetry(self.telemetry, replays_on=replayer, on_spans=self._send_on)

    def _open_outputs(self) -> Route:
        outputs = self._outputs
        resource = providers.resource_of(outputs.service_name, None, default="runspan")
        route = Route(exporter=None, resource=resource, limits=LIMITS["file"])
        if destination := outputs.destination():
            losses = Losses(Reporter(_said_at_the_end), destination)
            options = {"endpoint": outputs.endpoint}
            route = route_to(destination, outputs.service_name, options, losses)
            self._add(route.exporter, route.limits, losses)
        if outputs.config:
            _preflight(outputs.config)
        if outputs.otlp_json:
            losses = Losses(Reporter(_said_at_the_end), outputs.otlp_json)
            file = outputs.otlp_json if outputs.appends else self._replace(outputs.otlp_json)
            self._add(JsonFileExporter(file), LIMITS["file"], losses)
        return route

    def _replace(self, name: str) -> AppendFile:
        self._files.append(output_files.opened(name, live=self._outputs.live))
        return self._files[-1]

    def _add(self, exporter: Any, limits: Limits, losses: Losses) -> None:
        live = self._outputs.live
        most_spans = sys.maxsize if live else None  # The queue's budget in bytes still holds.
        guard = Guard(exporter, limits, losses)
        self._batchers.append(Batcher(guard, waits=not live, most_spans=most_spans))

    def _telemetry(self, route: Route) -> Telemetry:
        outputs = self._outputs
        privacy = outputs.privacy()
        arguments: dict[str, Any] = {
            "tracer_provider": self.provider,
            "privacy": replace(privacy, conversation_id="raw") if self.draws else privacy,
            "profile": outputs.profile or route.profile,
            "prices": outputs.prices or route.prices,
            "sinks": [*route.sinks],
            "on_error": self._fault,
        }
        if outputs.trace:
            arguments["sinks"].append(FileSink(self._replace(outputs.trace)))
        if outputs.config:
            from runspan.config import load

            return load(outputs.config, **arguments)
        return Telemetry(**arguments)

    def _send_on(self, spans: Sequence[ReadableSpan]) -> None:
        """Finished spans keep their service, and gain what the destination needs beside it."""
        if not self._processors:
            raise FormatError("it holds finished spans, which a trace file or a sink cannot take")
        ours = self._route.resource.attributes
        needed = Resource({key: ours[key] for key in _NEEDED if key in ours})
        for span in spans:
            if (gated := self._gate.admit(span)) is None:
                self.failed = True
                continue
            if needed.attributes:
                gated = finished.changed(gated, resource=gated.resource.merge(needed))
            for processor in self._processors:
                processor.on_end(gated)

    def _fault(self, error: Exception) -> None:
        self._faults += 1
        if self._faults <= _FAULTS_SAID:
            messages.say(error)

    def catch_up(self) -> None:
        """A file is read faster than any run happens, so the sinks' queues need time to drain."""
        if (self._outputs.trace or self._outputs.config) and not self.failed:
            self.failed = not self.telemetry._hub.flush(monotonic() + _CLOSING_S)

    def close(self) -> None:
        stats = self.telemetry.close(DEADLINE_S if self._outputs.live else _CLOSING_S)
        self.provider.shutdown()
        if self._faults > _FAULTS_SAID:
            messages.say(f"and {self._faults - _FAULTS_SAID} more faults")
        for name, sink in stats.sinks.items():
            if sink.dropped or sink.pending:
                messages.say(f"{sink.dropped + sink.pending} events did not reach {name}")
        for losses in (batcher.losses for batcher in self._batchers):
            if losses.count:
                where = losses.destination
                messages.say(f"{losses.count} spans did not reach {where}: {losses.first}")
            elif losses.report.first:
                messages.say(losses.report.first[0])
        lost = any(batcher.losses.count for batcher in self._batchers)
        self.failed |= lost or bool(stats.dropped or stats.pending) or not stats.ok

    def draw(self, file: TextIO | None = None) -> None:
        if spans := self.drawn.get_finished_spans():
            from runspan.cli import waterfall  # It loads rich.

            waterfall.draw(accounts.of_spans(spans), file=file)


def _said_at_the_end(error: Exception) -> None:
    """A destination's losses are said once, with their total."""


def _preflight(config: str) -> None:
    from runspan.config import ConfigError, preflight

    if errors := preflight(config).errors:
        raise ConfigError("\n".join(errors))


def _session(outputs: Outputs, files: list[AppendFile]) -> Session:
    """No `OTEL_*` variable may keep a command from running."""
    names = [name for name in os.environ if name.startswith("OTEL_")]
    try:
        return Session(outputs, files)
    except Exception as error:
        if not (outputs.live and names):
            raise
        cause = messages.cause_of(error)
    with variables.hidden(*names):
        session = Session(outputs, files)
    messages.say(f"the OTEL_* variables are ignored: {cause}")
    return session


def _session_or_exit(outputs: Outputs, files: list[AppendFile]) -> Session:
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
def opened(outputs: Outputs, inputs: Sequence[Path] = ()) -> Iterator[Session]:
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
