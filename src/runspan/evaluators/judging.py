"""Gives each run to each judge."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

from msgspec.structs import replace
from opentelemetry import context
from opentelemetry.trace import set_span_in_context

from runspan import arguments
from runspan.evaluators import judgements
from runspan.evaluators.judgements import Judgement
from runspan.evaluators.workers import one_loop, work_through
from runspan.otel import ids
from runspan.privacy.policy import Privacy
from runspan.randomness import random_hex
from runspan.telemetry import Telemetry
from runspan.traces.run import Run
from runspan.traces.trace import OF_A_JUDGE

Judge = Callable[[Run], Any]

_SCORES_PER_FLUSH = 512  # Judges can be faster than exporters, and the SDK's queue holds 2,048.
_FLUSH_S = 120.0


class Task(NamedTuple):
    number: int
    run: Run
    name: str
    judge: Judge


def evaluate_runs(
    telemetry: Telemetry,
    runs: Iterable[Run],
    judges: Iterable[Judge],
    *,
    workers: int = 4,
    again: bool = False,
) -> list[Judgement]:
    """Gives each run to each judge, files the scores, and returns the judgements in order.

    Args:
        telemetry: where the scores go. It is flushed.
        runs: such as `evaluators.runs` yields.
        judges: plain or async functions of a `Run`. One returns `Judgement`s, or a bool or a
            number, which is named after the function, or None for no opinion. One that raises,
            or returns anything else, gives a `Judgement` with an `error`.
        workers: how many judges are at work at once.
        again: also ask a judge about a run that it has already scored.
    """
    arguments.has_method("telemetry", telemetry, "score", "a Telemetry")
    if not (isinstance(workers, int) and workers > 0):
        raise ValueError("workers must be a whole number above 0")
    panel = Panel(judges, telemetry._engine.gate.privacy, telemetry)
    by_task: dict[int, list[Judgement]] = {}
    panel.judge(
        runs, lambda task, said: by_task.update({task.number: said}), workers=workers, again=again
    )
    return [judgement for number in sorted(by_task) for judgement in by_task[number]]


class Panel:
    """Some judges. With no `telemetry`, their scores are not filed."""

    def __init__(
        self, judges: Iterable[Judge], privacy: Privacy, telemetry: Telemetry | None
    ) -> None:
        self.judges = _by_name(judges)
        self.runs = self.passed_over = 0
        self._privacy, self._telemetry = privacy, telemetry
        self._unflushed = 0

    def judge(
        self,
        runs: Iterable[Run],
        on_done: Callable[[Task, list[Judgement]], object],
        *,
        workers: int,
        again: bool,
    ) -> None:
        def file_and_tell(task: Task, said: list[Judgement]) -> None:
            self._file(task, said)
            on_done(task, said)

        with one_loop() as awaited:
            tasks = self._tasks(runs, again=again)
            work_through(tasks, lambda task: self._ask(task, awaited), file_and_tell, workers)
        self._flush()

    def _tasks(self, runs: Iterable[Run], *, again: bool) -> Iterator[Task]:
        numbers = count()
        for run in runs:
            if not isinstance(run, Run):
                raise TypeError(
                    f"runs must be what evaluators.runs yields, not {type(run).__name__}"
                )
            self.runs += 1
            have_scored = () if again else {score.judge for score in run.scores}
            for name, judge in self.judges.items():
                if name in have_scored and not name.startswith("<lambda>"):
                    self.passed_over += 1
                else:
                    yield Task(next(numbers), run, name, judge)

    def _ask(self, task: Task, awaited: Callable[[Any], Any]) -> list[Judgement]:
        trace_id = (OF_A_JUDGE + random_hex(16))[:32]
        apart = ids.stand_in(trace_id, random_hex(8), sampled=False)
        token = context.attach(set_span_in_context(apart, context.Context()))
        try:
            given: Any = judgements.as_given_to(task.judge, task.run, self._privacy)
            said = _as_judgements(task.name, awaited(task.judge(given)))
            return [_checked(judgement, task.run) for judgement in said]
        except BaseException as error:  # No signal comes to this thread, so it is the judge's own.
            cause = f"{type(error).__name__}: {error}".removesuffix(": ")
            return [Judgement(task.name, trace_id=task.run.trace_id, error=cause)]
        finally:
            context.detach(token)

    def _file(self, task: Task, said: list[Judgement]) -> None:
        """A judge that failed in part has not scored the run, and will be asked again."""
        if self._telemetry is None:
            return
        judge = task.name if all(judgement.error is None for judgement in said) else None
        for judgement in said:
            judgements.file(self._telemetry, judgement, task.run._trace, judge)
        self._unflushed += len(said)
        if self._unflushed >= _SCORES_PER_FLUSH:
            self._flush()

    def _flush(self) -> None:
        if self._telemetry is not None and self._unflushed:
            self._unflushed = 0
            self._telemetry.flush(_FLUSH_S)


def _by_name(judges: Iterable[Judge]) -> dict[str, Judge]:
    named, seen = {}, Counter[str]()
    for judge in [judges] if callable(judges) else judges:
        if not callable(judge):
            raise TypeError(f"a judge must be a function of a Run, not {type(judge).__name__}")
        inner = judge if hasattr(judge, "__name__") else getattr(judge, "func", judge)  # a partial
        name = getattr(inner, "__name__", type(inner).__name__)
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name}#{seen[name]}"] = judge
    if not named:
        raise ValueError("there are no judges")
    return named


def _is_number(value: object) -> bool:
    """NumPy's are too."""
    return hasattr(type(value), "__float__")


def _as_judgements(name: str, returned: Any) -> list[Judgement]:
    if returned is None:
        return []
    if _is_number(returned):
        return [Judgement(name, returned)]
    is_many = isinstance(returned, Iterable) and not isinstance(returned, str | bytes | Mapping)
    said = list(returned) if is_many else [returned]
    for each in said:
        if not isinstance(each, Judgement):
            what = f"{'a list with ' * is_many}{type(each).__name__}"
            raise TypeError(f"it returned {what}, and not a bool, a number, Judgements or None")
    return said


def _checked(judgement: Judgement, run: Run) -> Judgement:
    value: Any = judgement.value
    error = judgement.error
    if error is None:
        if not (judgement.name and isinstance(judgement.name, str)):
            error = "ValueError: a Judgement needs a name"
        elif value is None and not (judgement.label and isinstance(judgement.label, str)):
            error = "ValueError: a Judgement needs a value, or text as its label"
        elif value is not None and not (_is_number(value) and math.isfinite(value)):
            error = f"ValueError: its value is {value!r:.40}, and not a finite number"
        elif judgement.trace_id not in (None, run.trace_id):
            error = f"ValueError: it is of trace {judgement.trace_id}, and not of this run"
        elif judgements.judged_row(run._trace, judgement) is None:
            error = f"ValueError: the run has no span {judgement.span_id}"
    value = None if error is not None or value is None else float(value)
    return replace(judgement, value=value, trace_id=run.trace_id, error=error)
