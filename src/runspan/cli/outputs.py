"""The options that `demo`, `import` and `exec` share, and the telemetry that they describe."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar

import click
from opentelemetry.sdk.trace import SpanProcessor
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from runspan.backends.connecting import NAMES, Route, route_to
from runspan.cli import messages
from runspan.delivery.exits import DEADLINE_S
from runspan.export import JsonFileExporter, providers
from runspan.export.batching import Batcher
from runspan.export.guard import Guard
from runspan.export.limits import LIMITS, Limits
from runspan.export.losses import Losses
from runspan.faults import Reporter
from runspan.otel import variables
from runspan.otel.profiles import PROFILES
from runspan.privacy.policy import Privacy
from runspan.sinks import FileSink
from runspan.telemetry import Telemetry

F = TypeVar("F", bound=Callable[..., Any])

_OUT = click.Path(dir_okay=False, allow_dash=True)
PRICES = click.option("--prices", is_flag=True, help="Estimate costs that were not reported.")
_OPTIONS = (
    click.option(
        "--otlp-json", type=_OUT, metavar="OUT", help="Write OTLP/JSON, one request per line."
    ),
    click.option("--trace", type=_OUT, metavar="OUT", help="Write a runspan trace file."),
    click.option("--endpoint", metavar="URL", help="Send OTLP to this address."),
    click.option("--to", type=click.Choice(NAMES), help="Send to this kind of destination."),
    click.option("--service-name", metavar="NAME", help="The service, project or experiment."),
    click.option(
        "--config", metavar="FILE", envvar="RUNSPAN_CONFIG", help="Add a file's observers."
    ),
    click.option(
        "--profile", type=click.Choice(list(PROFILES)), help="Shape spans for a consumer."
    ),
    click.option("--content", is_flag=True, help="Keep prompts and answers."),
    click.option("--tool-content", is_flag=True, help="Keep tools' arguments and results."),
    click.option("--failed-tool-content", is_flag=True, help="Keep those of tool calls that fail."),
    click.option("--pii", is_flag=True, help="Also redact e-mail addresses, cards and the like."),
    PRICES,
)
_ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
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
    failed_tool_content: bool = False
    pii: bool = False
    prices: bool = False
    service_name: str | None = None
    local: bool = False  # whatever the variables say, nothing is sent and nothing sampled out
    live: bool = False  # a command is running, and must never wait for a destination

    def __post_init__(self) -> None:
        if self.to == "file":
            self.to, self.otlp_json = None, self.otlp_json or "runspan-trace.otlp.json"
        if self.otlp_json and self.trace and len(self.files()) == 1:
            raise click.UsageError("--otlp-json and --trace name the same file")

    def destination(self) -> str | None:
        """Where spans are sent. The variables choose only if no output is named."""
        if self.to or self.endpoint:
            return self.to or "otlp"
        if self.local or self.is_written():
            return None
        turned_off = (variables.read("OTEL_TRACES_EXPORTER") or "").lower() == "none"
        return "otlp" if any(map(variables.read, _ENDPOINT_VARIABLES)) and not turned_off else None

    def is_written(self) -> bool:
        return bool(self.otlp_json or self.trace or self.config)

    def privacy(self) -> Privacy:
        return Privacy(
            content=self.content or None,
            tool_content=self.tool_content or None,
            failed_tool_content=self.failed_tool_content,
            pii=self.pii,
        )

    def files(self) -> set[Path]:
        return {Path(name).resolve() for name in (self.otlp_json, self.trace) if name}


class Session:
    """A telemetry with its outputs open. `failed` says whether anything was lost."""

    def __init__(self, outputs: Outputs) -> None:
        self.drawn = InMemorySpanExporter()  # type: ignore[no-untyped-call,unused-ignore]
        self.failed = False
        self._faults = 0
        self._batchers: list[Batcher] = []
        self._live = outputs.live
        resource = providers.resource_of(outputs.service_name, None, default="runspan")
        route = Route(exporter=None, resource=resource, limits=LIMITS["file"])
        if destination := outputs.destination():
            losses = Losses(Reporter(_at_the_end), destination)
            route = route_to(
                destination, outputs.service_name, {"endpoint": outputs.endpoint}, losses
            )
            self._add(route.exporter, route.limits, losses)
        if outputs.config:
            _preflight(outputs.config)
        if outputs.otlp_json:
            losses = Losses(Reporter(_at_the_end), outputs.otlp_json)
            self._add(JsonFileExporter(_emptied(outputs.otlp_json)), LIMITS["file"], losses)
        self.draws = not (destination or outputs.is_written())
        processors: list[SpanProcessor] = [*self._batchers]
        if self.draws:
            processors.append(SimpleSpanProcessor(self.drawn))
        sampler = ALWAYS_ON if outputs.local else None
        self.provider = providers.tracer_provider(route.resource, sampler, processors)
        arguments: dict[str, Any] = {
            "tracer_provider": self.provider,
            "privacy": outputs.privacy(),
            "profile": outputs.profile or route.profile,
            "prices": outputs.prices or route.prices,
            "sinks": [
                *route.sinks,
                *([FileSink(_emptied(outputs.trace))] if outputs.trace else []),
            ],
            "on_error": self._fault,
        }
        if outputs.config:
            from runspan.config import load

            self.telemetry = load(outputs.config, **arguments)
        else:
            self.telemetry = Telemetry(**arguments)
        self._has_sinks = bool(outputs.trace or outputs.config)

    def _add(self, exporter: Any, limits: Limits, losses: Losses) -> None:
        guard = Guard(exporter, limits, losses)
        most_spans = sys.maxsize if self._live else None  # The queue's budget in bytes still holds.
        self._batchers.append(Batcher(guard, waits=not self._live, most_spans=most_spans))

    def _fault(self, error: Exception) -> None:
        self._faults += 1
        if self._faults <= _FAULTS_SAID:
            messages.say(error)

    def catch_up(self) -> None:
        """A file is read faster than any run happens, so the sinks' queues need time to drain."""
        if self._has_sinks and not self.failed:
            self.failed = not self.telemetry._hub.flush(monotonic() + _CLOSING_S)

    def close(self) -> None:
        stats = self.telemetry.close(DEADLINE_S if self._live else _CLOSING_S)
        self.provider.shutdown()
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


def _session(outputs: Outputs) -> Session:
    """No `OTEL_*` variable may keep a command from running."""
    names = [name for name in os.environ if name.startswith("OTEL_")]
    try:
        return Session(outputs)
    except Exception as error:
        if not (outputs.live and names):
            raise
        cause = messages.cause_of(error)
    with variables.hidden(*names):
        session = Session(outputs)
    messages.say(f"the OTEL_* variables are ignored: {cause}")
    return session


@contextmanager
def opened(outputs: Outputs, inputs: Collection[Path] = ()) -> Iterator[Session]:
    for path in outputs.files().intersection(p.resolve() for p in inputs if str(p) != "-"):
        raise click.UsageError(f"{path.name} is both an input and an output")
    try:
        session = _session(outputs)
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
