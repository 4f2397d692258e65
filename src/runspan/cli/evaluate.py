"""`runspan evaluate`."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import msgspec

from runspan.backends.connecting import NAMES
from runspan.cli import inputs, judges, messages, progress, table
from runspan.cli.outputs import Outputs
from runspan.cli.session import opened
from runspan.coding_agents.report import counted
from runspan.evaluators import Judgement, Run
from runspan.evaluators.finding import runs_of
from runspan.evaluators.judging import Panel, Task
from runspan.importers.saving import EVERYTHING
from runspan.otel.profiles import BACKENDS
from runspan.sinks.console import printable

_INTERRUPTED = 130


@click.command("evaluate")
@click.option(
    "--with",
    "named",
    metavar="JUDGE",
    multiple=True,
    required=True,
    help="FILE.py:FUNCTION, or agentcore:ID. Repeat it for several judges.",
)
@click.option(
    "--otlp-json",
    type=click.Path(dir_okay=False),
    metavar="OUT",
    help="Append the scores to this file.",
)
@click.option("--to", type=click.Choice(NAMES), help="Send the scores to this kind of destination.")
@click.option("--again", is_flag=True, help="Also ask a judge about runs that it has scored.")
@click.option(
    "--workers",
    type=click.IntRange(min=1),
    default=4,
    show_default=True,
    help="Judges at work at once.",
)
@click.option("--content", is_flag=True, help="Let explanations, and a session's words, leave.")
@click.option("--tool-content", is_flag=True, help="Let a session's tool values go to AgentCore.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as data.")
@inputs.options
def command(
    *,
    named: tuple[str, ...],
    otlp_json: str | None,
    to: str | None,
    again: bool,
    workers: int,
    content: bool,
    tool_content: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Give saved runs to your judges, and file their scores."""
    if not (to or otlp_json) and given["backend"] in BACKENDS:
        to = given["backend"]
    outputs = Outputs(
        to=to,
        otlp_json=otlp_json,
        service_name=given["service_name"],
        content=content,
        tool_content=tool_content,
        appends=True,
        local=True,
    )
    if to and given["backend"] in (None, to):
        outputs.endpoint = given["endpoint"]
    if to and given["backend"] is None:
        given |= {"endpoint": None, "service_name": None}
    source, results = inputs.Inputs(**given), Results()
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # for what judges print
        loaded = [judges.load(name) for name in dict.fromkeys(named)]
        earlier = _earlier_scores(outputs.otlp_json)
        session = None
        if outputs.destination() or outputs.is_written():
            session = stack.enter_context(opened(outputs))
        panel = Panel(loaded, outputs.privacy(), session.telemetry if session else None)
        is_whole = _judge(
            panel, _runs(source, outputs.otlp_json, earlier), results, workers=workers, again=again
        )
    if not panel.runs and is_whole:
        source.say_no_run()
    elif session is None:
        messages.say("the scores are not kept; give --otlp-json OUT or --to NAME for that")
    click.echo(results.as_json(panel) if as_json else "\n".join(results.lines(panel)))
    has_failed = not panel.runs or results.has_errors or (session is not None and session.failed)
    raise click.exceptions.Exit(int(has_failed) if is_whole else _INTERRUPTED)


def _earlier_scores(out: str | None) -> Path | None:
    """The file that scores are appended to, if it has any. It must be one that takes them."""
    if out is None or not (path := Path(out).expanduser()).is_file() or not path.stat().st_size:
        return None
    with messages.reading(out), path.open("rb") as file:
        if not file.read(64).startswith(b'{"resource'):
            raise click.UsageError(f"{out!r} exists, and is not OTLP/JSON lines; name another file")
    return path


def _runs(source: inputs.Inputs, out: str | None, earlier: Path | None) -> Iterator[Run]:
    just_made = Path(out) if out and earlier is None else None
    gatherer = source.gather_all(privacy=EVERYTHING, but=just_made)
    if earlier is not None and earlier.resolve() not in gatherer.account.read:
        gatherer.take_scores(earlier)
    yield from runs_of(gatherer.traces(), source.since_ns)


def _judge(panel: Panel, runs: Iterable[Run], results: Results, **options: Any) -> bool:
    """False if it was interrupted."""
    with progress.counting("asked judges {:,} times") as advance:

        def on_done(task: Task, said: list[Judgement]) -> None:
            results.add(task, said)
            advance(1)

        try:
            panel.judge(runs, on_done, **options)
        except KeyboardInterrupt:
            messages.say("stopped; what was judged is kept, and the same command does the rest")
            return False
    return True


@dataclass
class _Tally:
    count: int = 0
    errors: int = 0
    numbers: int = 0
    total: float = 0.0

    @property
    def mean(self) -> float | None:
        return self.total / self.numbers if self.numbers else None


class Results:
    """Each score's figures. A judge's first error is said at once."""

    def __init__(self) -> None:
        self._scores: defaultdict[str, _Tally] = defaultdict(_Tally)

    @property
    def has_errors(self) -> bool:
        return any(tally.errors for tally in self._scores.values())

    def add(self, task: Task, said: list[Judgement]) -> None:
        for judgement in said:
            tally = self._scores[str(judgement.name)]
            if judgement.error is None:
                tally.count += 1
                tally.numbers += judgement.value is not None
                tally.total += judgement.value or 0
                continue
            if not tally.errors:
                messages.say(f"{task.name} failed on {task.run.trace_id}: {judgement.error:.500}")
            tally.errors += 1

    def as_json(self, panel: Panel) -> str:
        scores = {
            name: {"count": tally.count, "mean": tally.mean, "errors": tally.errors}
            for name, tally in sorted(self._scores.items())
        }
        document = {"version": 1, "runs": panel.runs, "scores": scores}
        return printable(msgspec.json.encode(document).decode())

    def lines(self, panel: Panel) -> Iterator[str]:
        rows = [
            (name, [f"{t.count:,}", "-" if t.mean is None else f"{t.mean:.3g}", f"{t.errors:,}"])
            for name, t in sorted(self._scores.items())
        ]
        if rows:
            yield from map(
                "\n".join, table.aligned([("score", ["count", "mean", "errors"]), *rows])
            )
        yield f"{counted(panel.runs, 'run')} read."
        if panel.passed_over:
            yield f"Left out, as judged before: {panel.passed_over:,}. --again repeats those."
