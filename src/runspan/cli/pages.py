"""`--html`, and how much a page may hold."""

from __future__ import annotations

from pathlib import Path

import click

from runspan._read.traces.trace import Trace
from runspan.cli import messages, output_files

MOST_RUNS, MOST_SPANS = 5_000, 100_000

HTML = click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="OUT",
    help="Write one self-contained page.",
)


class Limit:
    """Ends the command once a page would hold too much. `advice` names the options that help."""

    def __init__(self, advice: str) -> None:
        self._advice = advice
        self._runs = self._spans = 0

    def admit(self, trace: Trace) -> Trace:
        self._runs += 1
        self._spans += len(trace.rows)
        if self._runs > MOST_RUNS or self._spans > MOST_SPANS:
            limit = f"{MOST_RUNS:,} runs and {MOST_SPANS:,} spans"
            messages.fail(f"a page holds at most {limit}; choose fewer with {self._advice}")
        return trace


def write(out: Path, page: str) -> None:
    with output_files.replacing(out) as file:
        file.append(page.encode(errors="replace") + b"\n")
    messages.say(f"wrote {out}")
