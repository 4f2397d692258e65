"""The options that `demo`, `import` and `exec` share, and the telemetry that they describe."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar

import click
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from runspan.cli import messages
from runspan.export import JsonFileExporter, id_generator, providers
from runspan.export.batching import Batcher
from runspan.export.guard import Guard
from runspan.export.limits import LIMITS
from runspan.export.losses import Losses
from runspan.faults import Reporter
from runspan.otel.profiles import PROFILES
from runspan.privacy.policy import Privacy
from runspan.sinks import FileSink
from runspan.telemetry import Telemetry

F = TypeVar("F", bound=Callable[..., Any])

_OUT = click.Path(dir_okay=False, allow_dash=True)
_OPTIONS = (
    click.option(
        "--otlp-json", type=_OUT, metavar="OUT", help="Write OTLP/JSON, one request per line."
    ),
    click.option("--trace", type=_OUT, metavar="OUT", help="Write a runspan trace file."),
    click.option("--endpoint", metavar="URL", help="Send OTLP to this address."),
    click.option("--to", type=click.Choice(list(LIMITS)), help="Send to this kind of destination."),
    click.option(
        "--config", metavar="FILE", envvar="RUNSPAN_CONFIG", help="Add a file's observers."
    ),
    click.option(
        "--profile", type=click.Choice(list(PROFILES)), help="Shape spans for a consumer."
    ),
    click.option("--content", is_flag=True, help="Keep prompts and answers."),
    click.option("--tool-content", is_flag=True, help="Keep tools' arguments and results."),
)
_ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
_BATCH_DELAY_MS = 100
_CLOSING_S = 120.0
_FAULTS_SAID = 5


def options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@dataclass
class Outputs:
    otlp_json: str | None = None
    trace: str | None = None
    endpoint: str | None = None
    to: str | None = None
    config: str | None = None
    profile: str | None = None
    content: bool = False
    tool_content: bool = False
    local: bool = False  # whatever the variables say, nothing is sent and nothing sampled out

    def __post_init__(self) -> None:
        if self.to == "file":
            self.to, self.otlp_json = None, self.otlp_json or "runspan-trace.otlp.json"
        if self.otlp_json and self.trace and len(self.files()) == 1:
            raise click.UsageError("--otlp-json and --trace name the same file")
        named = self.otlp_json or self.trace or self.config
        if self.endpoint or (
            not (named or self.local) and any(map(os.environ.get, _ENDPOINT_VARIABLES))
        ):
            self.to = self.to or "otlp"
        self.draws = not (named or self.to)

    def files(self) -> set[Path]:
        return {Path(name).resolve() for name in (self.otlp_json, self.trace) if name}


class Session:
    """A telemetry with its outputs open. `failed` says whether anything was lost."""

    def __init__(self, outputs: Outputs) -> None:
        self.drawn = InMemorySpanExporter()  # type: ignore[no-untyped-call,unused-ignore]
        self.failed = False
        self._faults = 0
        self._batchers: list[Batcher] = []
        needed = self._connect(outputs) if outputs.to else {}
        if outputs.config:
            _preflight(outputs.config)
        if outputs.otlp_json:
            losses = Losses(Reporter(_at_the_end), outputs.otlp_json)
            self._add(JsonFileExporter(_emptied(outputs.otlp_json)), "file", losses)
        resource = providers.resource_of(None, needed, default="runspan")
        self._provider = TracerProvider(
            ALWAYS_ON if outputs.local else None, resource, False, id_generator=id_generator()
        )
        for batcher in self._batchers:
            self._provider.add_span_processor(batcher)
        if outputs.draws:
            self._provider.add_span_processor(SimpleSpanProcessor(self.drawn))
        arguments: dict[str, Any] = {
            "tracer_provider": self._provider,
            "privacy": Privacy(outputs.content or None, outputs.tool_content or None),
            "profile": outputs.profile,
            "sinks": [FileSink(_emptied(outputs.trace))] if outputs.trace else [],
            "on_error": self._fault,
        }
        if outputs.config:
            from runspan.config import load

            self.telemetry = load(outputs.config, **arguments)
        else:
            self.telemetry = Telemetry(**arguments)
        self._has_sinks = bool(outputs.trace or outputs.config)

    def _connect(self, outputs: Outputs) -> dict[str, str]:
        assert outputs.to is not None
        given = {"endpoint": outputs.endpoint}
        exporter, needed, losses = providers.connect(outputs.to, "traces", given, _at_the_end)
        self._add(exporter, outputs.to, losses)
        return needed

    def _add(self, exporter: Any, destination: str, losses: Losses) -> None:
        guard = Guard(exporter, LIMITS[destination], losses)
        self._batchers.append(Batcher(guard, waits=True, delay_ms=_BATCH_DELAY_MS))

    def _fault(self, error: Exception) -> None:
        self._faults += 1
        if self._faults <= _FAULTS_SAID:
            messages.say(error)

    def catch_up(self) -> None:
        """A file is read faster than any run happens, so the sinks' queues need time to drain."""
        if self._has_sinks and not self.failed:
            self.failed = not self.telemetry._hub.flush(monotonic() + _CLOSING_S)

    def close(self) -> None:
        stats = self.telemetry.close(_CLOSING_S)
        self._provider.shutdown()
        if self._faults > _FAULTS_SAID:
            messages.say(f"and {self._faults - _FAULTS_SAID} more faults")
        for name, sink in stats.sinks.items():
            if sink.dropped or sink.pending:
                messages.say(f"{sink.dropped + sink.pending} events did not reach {name}")
        for losses in (batcher.losses for batcher in self._batchers):
            if losses.count:
                messages.say(
                    f"{losses.count} spans did not reach {losses.destination}: {losses.first}"
                )
            elif losses.report.first:
                messages.say(losses.report.first[0])
        lost = any(batcher.losses.count for batcher in self._batchers)
        self.failed |= lost or bool(stats.dropped or stats.pending) or not stats.ok


def _at_the_end(error: Exception) -> None:
    """A destination's losses are said once, with their total."""


def _preflight(config: str) -> None:
    """Before any output is emptied."""
    from runspan.config import ConfigError, preflight

    if errors := preflight(config).errors:
        raise ConfigError("\n".join(errors))


def _emptied(name: str) -> str:
    if name == "-":
        return "/dev/stdout"
    if os.path.isfile(name) and not name.startswith("/dev/"):
        os.truncate(name, 0)
    return name


@contextmanager
def opened(outputs: Outputs, inputs: Collection[Path] = ()) -> Iterator[Session]:
    for path in outputs.files().intersection(p.resolve() for p in inputs if str(p) != "-"):
        raise click.UsageError(f"{path.name} is both an input and an output")
    try:
        session = Session(outputs)
    except OSError as error:
        messages.fail(f"{error.filename}: {messages.cause_of(error)}")
    except (ValueError, ImportError) as error:
        *others, last = str(error).splitlines()
        for line in others:
            messages.say(line)
        messages.fail(last)
    try:
        yield session
    finally:
        session.close()
