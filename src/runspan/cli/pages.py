"""`--html`, and how much a page may hold."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from runspan.cli import messages, output_files
from runspan.traces.trace import Trace

MOST_RUNS, MOST_SPANS = 5_000, 100_000

HTML = click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="OUT",
    help="Write one self-contained page.",
)


def within_limit(traces: Iterable[Trace], advice: str = "--since or --run") -> Iterator[Trace]:
    spans = 0
    for runs, trace in enumerate(traces, 1):
        spans += len(trace.rows)
        if runs > MOST_RUNS or spans > MOST_SPANS:
            limit = f"{MOST_RUNS:,} runs and {MOST_SPANS:,} spans"
            messages.fail(f"a page holds at most {limit}; choose fewer with {advice}")
        yield trace


def write(out: Path, page: str) -> None:
    with output_files.replacing(out) as file:
        file.append(page.encode(errors="replace") + b"\n")
    messages.say(f"wrote {out}")
