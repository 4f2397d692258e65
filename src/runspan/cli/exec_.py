"""`runspan exec`."""

from __future__ import annotations

import io
import os
import sys
import time
from pathlib import Path
from typing import Any

import click
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import (
    NonRecordingSpan,
    SpanContext,
    TraceFlags,
    get_current_span,
    set_span_in_context,
)
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from runspan._core import lines
from runspan._core.conventions.ids import span_hex, trace_hex
from runspan._core.randomness import random_bits
from runspan._read.loading.feed import Feed
from runspan._record.coding_agents.agent import lone_agent
from runspan._record.coding_agents.steps import Moment, Source
from runspan.cli import flags, messages, outputs
from runspan.cli.child import Child
from runspan.cli.command_telemetry import opened

_W3C = ("traceparent", "tracestate", "baggage")
_PROPAGATOR = TraceContextTextMapPropagator()


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("argv", metavar="-- CMD...", nargs=-1, required=True, type=click.UNPROCESSED)
@flags.FORMAT
@outputs.options
def command(argv: tuple[str, ...], format: str | None, **given: Any) -> None:
    """Run a coding agent and trace its JSON output as it arrives.

    The command's input, output and exit code are unchanged. runspan writes to stderr alone,
    and sets TRACEPARENT so that the command's own spans join the run.
    """
    chosen = outputs.Outputs(live=True, **given)
    if "-" in (chosen.otlp_json, chosen.trace):
        raise click.UsageError("standard output belongs to the command; name a file")
    parent = {name: value for name in _W3C if (value := os.environ.get(name.upper()))} or None
    with opened(chosen) as session:
        began = Moment(time.time_ns())
        feed = Feed(session.telemetry, parent=parent, format=format)
        root = _future_root(session.provider, parent)
        feed._source.first_ids = (trace_hex(root.trace_id), span_hex(root.span_id))
        try:
            child = Child(argv, variables=_naming(root))
        except OSError as error:
            messages.say(f"{argv[0]}: {messages.cause_of(error)}")
            raise click.exceptions.Exit(
                127 if isinstance(error, FileNotFoundError) else 126
            ) from None
        with child:
            for line in lines.read(io.BufferedReader(child), live=True):
                feed._take(line)
            code = child.wait()
        report = feed.close(code)
        if not report.records:
            _trace_silent(feed._source, argv[0], began, code)
        if report.unknown or report.unreadable or not report.records:
            messages.say(report)
    session.draw(sys.stderr)
    raise click.exceptions.Exit(code if code >= 0 else 128 - code)


def _future_root(provider: TracerProvider, parent: dict[str, str] | None) -> SpanContext:
    """Chooses the ids of the run's span, which begins only with the command's first record."""
    above = _PROPAGATOR.extract(parent or {})
    trace_id = get_current_span(above).get_span_context().trace_id or random_bits(128)
    sampling = provider.sampler.should_sample(above, trace_id, "invoke_agent")
    return SpanContext(
        trace_id=trace_id,
        span_id=random_bits(64),
        is_remote=False,
        trace_flags=TraceFlags(int(sampling.decision is Decision.RECORD_AND_SAMPLE)),
        trace_state=sampling.trace_state,
    )


def _naming(span: SpanContext) -> dict[str, str]:
    """The environment variables, such as `TRACEPARENT`, that name a span as the parent."""
    headers: dict[str, str] = {}
    _PROPAGATOR.inject(headers, set_span_in_context(NonRecordingSpan(span)))
    return {name.upper(): value for name, value in headers.items()}


def _trace_silent(source: Source, program: str, began: Moment, code: int) -> None:
    """Traces an agent that exited before it printed any record."""
    agent = lone_agent(source, Path(program).name, began, key=None, session=None)
    agent.exited(code)
    agent.end(Moment(time.time_ns()))
