"""`runspan show`."""

from __future__ import annotations

import shutil
import sys
import tempfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import click
import msgspec
from opentelemetry.sdk.trace import ReadableSpan

from runspan import lines
from runspan.cli import import_, messages, outputs, waterfall
from runspan.importers.report import counted
from runspan.sinks.console import printable
from runspan.traces import otlp_json, rows, summary

_PEEKED_LINES = 200


@click.command("show")
@click.argument("path", metavar="FILE", type=click.Path(path_type=Path))
@import_.FORMAT
@click.option("--failed", is_flag=True, help="Only what failed, and the spans above it.")
@click.option("--depth", type=click.IntRange(min=1), help="At most this many levels.")
@click.option("--no-fold", is_flag=True, help="Draw every one of many alike siblings.")
@click.option("--content", is_flag=True, help="Show what a coding agent's failures printed.")
@click.option("--json", "as_json", is_flag=True, help="Print the spans and the summary as data.")
def command(
    path: Path,
    format: str | None,
    failed: bool,
    depth: int | None,
    no_fold: bool,
    content: bool,
    as_json: bool,
) -> None:
    """Draw OTLP/JSON, a runspan trace or a coding agent's file as a waterfall."""
    with tempfile.TemporaryDirectory() as folder, messages.reading(path):
        if path == import_.STDIN or path.is_fifo():  # It is read twice.
            source = sys.stdin.buffer if path == import_.STDIN else path.open("rb")
            with source, (path := Path(folder, "stdin")).open("wb") as copy:
                shutil.copyfileobj(source, copy)
        spans = (
            _otlp(path) if format is None and _is_otlp(path) else _imported(path, format, content)
        )
    if not as_json:
        waterfall.draw(spans, failed=failed, depth=depth, fold=not no_fold)
        return
    found = rows.of(spans)
    document = {
        "version": 1,
        "spans": rows.chosen(found, failed, depth),
        "summary": summary.of(found),
    }
    click.echo(printable(msgspec.json.encode(document).decode()))


def _is_otlp(path: Path) -> bool:
    if path.is_dir():
        return False
    with path.open("rb") as file:
        peeked = islice(lines.read(file), _PEEKED_LINES)
        return any(otlp_json.is_request(line.record) for line in peeked)


def _otlp(path: Path) -> Sequence[ReadableSpan]:
    reading = otlp_json.read_file(path)
    if unreadable := reading.unreadable:
        messages.say(
            f"{path}: skipped {counted(len(unreadable), 'unreadable line')}, first {unreadable[0]}"
        )
    return reading.spans


def _imported(path: Path, format: str | None, content: bool) -> Sequence[ReadableSpan]:
    """Nothing leaves the terminal, whatever the `OTEL_*` variables say."""
    found, _ = import_.inputs([path], set())
    with outputs.opened(
        outputs.Outputs(content=content, tool_content=content, local=True)
    ) as session:
        complete = import_.read_all(session, found, format, quiet=True)
    if not (complete or session.drawn.get_finished_spans()):
        raise click.exceptions.Exit(1)
    return session.drawn.get_finished_spans()
