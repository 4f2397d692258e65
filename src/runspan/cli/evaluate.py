"""`runspan evaluate`."""

from __future__ import annotations

import math
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import click
import msgspec

from runspan._core.conventions.profiles import BACKENDS
from runspan._read.evaluators.judgements import Judgement
from runspan._read.evaluators.judging import TIMEOUT_S, JudgeRunner, Task
from runspan._read.loading.whole_spans import EVERYTHING
from runspan._read.traces.figures import ScoreTally
from runspan._read.traces.run import Run
from runspan._read.traces.session import Session
from runspan._record.coding_agents.report import counted
from runspan._record.connect import NAMES
from runspan._send.sinks.console import printable
from runspan.cli import inputs, judges, messages, progress, table
from runspan.cli.command_telemetry import opened
from runspan.cli.messages import STUCK_THREADS
from runspan.cli.outputs import Outputs

_INTERRUPTED = 130
_NOISE = 1e-9  # what adding floats may take off a mean


def _floors(
    context: click.Context, parameter: click.Parameter, given: Sequence[str]
) -> dict[str, float]:
    """Parses `--min` into the least mean for each score."""
    floors: dict[str, float] = {}
    for each in given:
        name, _, number = each.rpartition("=")
        with suppress(ValueError):
            if name and math.isfinite(floor := float(number)):
                floors[name] = max(floor, floors.get(name, floor))
                continue
        raise click.BadParameter(f"{each!r} is no floor; give NAME=NUMBER, such as correct=0.9")
    return floors


def _seconds(context: click.Context, parameter: click.Parameter, given: float) -> float:
    if not given > 0:
        raise click.BadParameter(f"{given} is no time; give a number of seconds above 0")
    return given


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
@click.option(
    "--per",
    type=click.Choice(["run", "session"]),
    default="run",
    show_default=True,
    help="What a judge is given.",
)
@click.option(
    "--min",
    "floors",
    metavar="NAME=NUMBER",
    multiple=True,
    callback=_floors,
    help="Fail if this score's mean is lower. Repeat it for several.",
)
@click.option(
    "--timeout",
    "timeout_s",
    type=float,
    metavar="S",
    default=TIMEOUT_S,
    callback=_seconds,
    show_default=True,
    help="Give up on a judge after this many seconds.",
)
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
    per: str,
    floors: dict[str, float],
    timeout_s: float,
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
    source, results = inputs.Inputs.of(given), Results(per)
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # for what judges print
        loaded = [judges.load(name) for name in dict.fromkeys(named)]
        earlier = _earlier_scores(outputs.otlp_json)
        session = None
        if outputs.destination() or outputs.is_written():
            session = stack.enter_context(opened(outputs))
        runner = JudgeRunner(
            loaded, outputs.privacy(), session.telemetry if session else None, timeout_s
        )
        subjects = _subjects(source, outputs.otlp_json, earlier, by_session=per == "session")
        is_whole = _judge(runner, subjects, results, workers=workers, again=again)
    if not runner.subjects and is_whole:
        source.say_no_run(per)
    elif session is None:
        messages.say("the scores are not kept; give --otlp-json OUT or --to NAME for that")
    if runner.unfinished:
        messages.say(f"unfinished {per}s are not judged until they end: {runner.unfinished:,}")
    click.echo(results.as_json(runner) if as_json else "\n".join(results.lines(runner)))
    missed = list(_missed_floors(runner, floors)) if is_whole else []
    for message in missed:
        messages.say(message)
    click.get_current_context().ensure_object(dict)[STUCK_THREADS] = runner.timeouts or not is_whole
    has_lost = session is not None and session.failed
    has_failed = not runner.subjects or results.errors.total() or missed or has_lost
    raise click.exceptions.Exit(int(bool(has_failed)) if is_whole else _INTERRUPTED)


def _missed_floors(runner: JudgeRunner, floors: dict[str, float]) -> Iterator[str]:
    for name, floor in floors.items():
        if (mean := runner.mean_of(name)) is None:
            yield f"--min names {name!r}, and no chosen run has a number for such a score"
        elif mean < floor - _NOISE:
            yield f"the mean of {name} is {mean:.4g}, which is below --min {floor:g}"


def _earlier_scores(out: str | None) -> Path | None:
    """The file that scores are appended to, if it has any. It must be one that takes them."""
    if out is None or not (path := Path(out).expanduser()).is_file() or not path.stat().st_size:
        return None
    with messages.reading(out), path.open("rb") as file:
        if not file.read(64).startswith(b'{"resource'):
            raise click.UsageError(f"{out!r} exists, and is not OTLP/JSON lines; name another file")
    return path


def _subjects(
    source: inputs.Inputs, out: str | None, earlier: Path | None, *, by_session: bool
) -> Iterator[Run | Session]:
    """Yields the runs or sessions to judge, with the scores from the output file too."""
    just_made = Path(out) if out and earlier is None else None
    loader = source.load_all(privacy=EVERYTHING, but=just_made, whole_sessions=by_session)
    if earlier is not None and earlier.resolve() not in loader.report.read:
        loader.take_scores(earlier)
    traces = loader.traces(by_session=by_session)
    yield from source.choice.sessions(traces) if by_session else source.choice.runs(traces)


def _judge(
    runner: JudgeRunner, runs: Iterable[Run | Session], results: Results, **options: Any
) -> bool:
    """Runs the judges, and returns False if Ctrl-C interrupted that."""
    with progress.counting("asked judges {:,} times") as advance:

        def on_done(task: Task, said: list[Judgement]) -> None:
            results.add(task, said)
            advance(1)

        try:
            runner.judge(runs, on_done, **options)
        except KeyboardInterrupt:
            messages.say("stopped; what was judged is kept, and the same command does the rest")
            return False
    return True


class Results:
    """The figures of the scores that were just given. A judge's first error is said at once."""

    def __init__(self, subject: str) -> None:
        self.errors = Counter[str]()
        self._subject = subject
        self._scores: defaultdict[str, ScoreTally] = defaultdict(ScoreTally)

    def add(self, task: Task, said: list[Judgement]) -> None:
        for judgement in said:
            name = str(judgement.name)
            tally = self._scores[name]
            if judgement.error is None:
                tally.add(judgement.value, judgement.label)
                continue
            if not self.errors[name]:
                messages.say(f"{task.name} failed on {judgement.trace_id}: {judgement.error:.500}")
            self.errors[name] += 1

    def _as_data(self) -> dict[str, dict[str, Any]]:
        return {
            name: self._scores[name].as_data() | {"errors": self.errors[name]}
            for name in sorted(self._scores)
        }

    def as_json(self, runner: JudgeRunner) -> str:
        document = {"version": 1, f"{self._subject}s": runner.subjects, "scores": self._as_data()}
        if runner.unfinished:
            document["unfinished"] = runner.unfinished
        return printable(msgspec.json.encode(document).decode())

    def lines(self, runner: JudgeRunner) -> Iterator[str]:
        scores, rows = self._as_data(), [("score", ["count", "mean", "errors"])]
        for name, score in scores.items():
            mean = "-" if score["mean"] is None else f"{score['mean']:.3g}"
            rows.append((name, [f"{score['count']:,}", mean, f"{score['errors']:,}"]))
        if scores:
            for drawn, score in zip(table.aligned(rows), [{}, *scores.values()], strict=True):
                yield from (*drawn, *table.label_lines(score))
        yield f"{counted(runner.subjects, self._subject)} read."
        if runner.passed_over:
            yield f"Left out, as judged before: {runner.passed_over:,}. --again repeats those."
