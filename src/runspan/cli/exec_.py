"""`runspan exec`."""

from __future__ import annotations

import io
import os
import sys
import time
from pathlib import Path
from typing import Any

import click

from runspan import lines
from runspan.cli import import_, messages, outputs, waterfall
from runspan.cli.child import Child
from runspan.events import Dispatch
from runspan.importers import Feed
from runspan.importers.agent import Agent
from runspan.importers.steps import Moment, Source

_W3C = ("traceparent", "tracestate", "baggage")
_LINES_PER_PAUSE = 128


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("argv", metavar="-- CMD...", nargs=-1, required=True, type=click.UNPROCESSED)
@import_.FORMAT
@outputs.options
def command(argv: tuple[str, ...], format: str | None, **given: Any) -> None:
    """Run a coding agent and trace its JSON output as it arrives.

    The command's input, output and exit code are unchanged. runspan writes to stderr alone.
    """
    chosen = outputs.Outputs(**given)
    if "-" in (chosen.otlp_json, chosen.trace):
        raise click.UsageError("standard output belongs to the command; name a file")
    parent = {name: value for name in _W3C if (value := os.environ.get(name.upper()))} or None
    with outputs.opened(chosen) as session:
        began = Moment(time.time_ns())
        try:
            child = Child(argv)
        except OSError as error:
            messages.say(f"{argv[0]}: {messages.cause_of(error)}")
            raise click.exceptions.Exit(
                127 if isinstance(error, FileNotFoundError) else 126
            ) from None
        feed = Feed(session.telemetry, parent=parent, format=format)
        with child:
            for line in lines.read(io.BufferedReader(child), live=True):
                feed._take(line)
                if not line.number % _LINES_PER_PAUSE:
                    session.catch_up()
            code = child.wait()
        report = feed.close(code)
        if not report.records:
            _trace_silent(
                Source(session.telemetry, parent, os.urandom(16).hex()), argv[0], began, code
            )
        if report.unknown or report.unreadable or not report.records:
            messages.say(report)
    waterfall.draw(session.drawn.get_finished_spans(), file=sys.stderr)
    raise click.exceptions.Exit(code if code >= 0 else 128 - code)


def _trace_silent(source: Source, program: str, began: Moment, code: int) -> None:
    """An agent that fails before its first record has still run."""
    agent = Agent(source.start(Dispatch(Path(program).name), began, None), "abandoned")
    agent.exited(code)
    agent.end(Moment(time.time_ns()))
