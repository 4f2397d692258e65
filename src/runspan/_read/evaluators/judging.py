"""Gives each run or session to each judge."""

from __future__ import annotations

import math
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count
from time import monotonic
from typing import Any, NamedTuple

from msgspec.structs import replace
from opentelemetry import context
from opentelemetry.trace import set_span_in_context

from runspan._core import arguments
from runspan._core.conventions import ids
from runspan._core.faults import logger
from runspan._core.privacy.gate import as_hash
from runspan._core.privacy.policy import Privacy
from runspan._core.randomness import random_hex
from runspan._read.evaluators import judgements
from runspan._read.evaluators.judge_versions import version_of
from runspan._read.evaluators.judgements import Judgement
from runspan._read.evaluators.subjects import Subject, slot_of
from runspan._read.evaluators.workers import Workers, awaited
from runspan._read.traces.figures import ScoreTally
from runspan._read.traces.rows import Score
from runspan._read.traces.run import Run
from runspan._read.traces.session import Session
from runspan._read.traces.trace import OF_A_JUDGE
from runspan._record.telemetry import Telemetry

Judge = Callable[[Any], Any]

TIMEOUT_S = 300.0
_SCORES_PER_FLUSH = 512  # Judges can be faster than exporters, and the SDK's queue holds 2,048.
_FLUSH_S = 120.0
_CANCELLING_S = 0.1  # An async judge is cancelled before its worker is given up.


class Task(NamedTuple):
    """One call of one judge on one run or session."""

    number: int
    subject: Subject
    name: str
    judge: Judge


def evaluate_runs(
    telemetry: Telemetry,
    runs: Iterable[Run] | Iterable[Session],
    judges: Iterable[Judge],
    *,
    workers: int = 4,
    again: bool = False,
    timeout_s: float = TIMEOUT_S,
) -> list[Judgement]:
    """Gives each run to each judge, files the scores, and returns the judgements in order.

    Args:
        telemetry: where the scores go. It is flushed.
        runs: what `evaluators.runs` or `evaluators.sessions` yields. An unfinished run is passed
            over with a warning, and so is a session that ends in one.
        judges: plain or async functions of a `Run` or a `Session`. One returns `Judgement`s, or a
            bool or a number, which is named after the function, or None for no opinion. One that
            raises, or returns anything else, gives a `Judgement` with an `error`.
        workers: how many judges are at work at once.
        again: also ask a judge about a run that it has already scored. A judge whose code has
            changed is asked again in any case.
        timeout_s: a judge that takes longer gives an error for that run.
    """
    arguments.has_method("telemetry", telemetry, "score", "a Telemetry")
    arguments.positive("timeout_s", timeout_s)
    if not (isinstance(workers, int) and workers > 0):
        raise ValueError("workers must be a whole number above 0")
    runner = JudgeRunner(judges, telemetry._engine.gate.privacy, telemetry, timeout_s)
    by_task: dict[int, list[Judgement]] = {}
    runner.judge(
        runs, lambda task, said: by_task.update({task.number: said}), workers=workers, again=again
    )
    if runner.unfinished:
        logger.warning("unfinished runs are not judged until they end: %d", runner.unfinished)
    return [judgement for number in sorted(by_task) for judgement in by_task[number]]


class JudgeRunner:
    """Calls the judges on each run or session, and records their scores on `telemetry`, if any."""

    def __init__(
        self,
        judges: Iterable[Judge],
        privacy: Privacy,
        telemetry: Telemetry | None,
        timeout_s: float,
    ) -> None:
        self.judges = _by_name(judges)
        self.subjects = self.passed_over = self.unfinished = self.timeouts = 0
        self._versions = {name: version_of(judge) for name, judge in self.judges.items()}
        self._privacy, self._telemetry, self._timeout_s = privacy, telemetry, timeout_s
        self._unflushed = 0
        self._scores: defaultdict[str, ScoreTally] = defaultdict(ScoreTally)
        self._lock = threading.Lock()

    def judge(
        self,
        given: Iterable[Run | Session],
        on_done: Callable[[Task, list[Judgement]], object],
        *,
        workers: int,
        again: bool,
    ) -> None:
        """Judges all of `given`, and calls `on_done` with each task's judgements."""

        def file_and_tell(task: Task, said: list[Judgement] | None) -> None:
            if said is None:
                said = [Judgement(task.name, error=self._timeout_error())]
            self.timeouts += any(each.error == self._timeout_error() for each in said)
            on_done(task, self._file(task, said))

        pool = Workers(self._ask, file_and_tell, self._timeout_s + _CANCELLING_S)
        pool.work_through(self._tasks(given, again=again), workers)
        self._flush()

    def mean_of(self, name: str) -> float | None:
        """The mean of a score over all the subjects, earlier scores included."""
        return self._scores[name].mean

    def _timeout_error(self) -> str:
        return f"TimeoutError: it took longer than {self._timeout_s:g} s"

    def _tasks(self, given: Iterable[Run | Session], *, again: bool) -> Iterator[Task]:
        """Yields a task for each judge that has not yet scored each finished subject."""
        numbers = count()
        for subject in map(Subject, given):
            self.subjects += 1
            if subject.is_unfinished:
                self.unfinished += 1
                continue
            names = [name for name in self.judges if again or not self._has_scored(name, subject)]
            self.passed_over += len(self.judges) - len(names)
            subject.judges_left = len(names)
            if not names:
                self._sum_up(subject)
            for name in names:
                yield Task(next(numbers), subject, name, self.judges[name])

    def _has_scored(self, name: str, subject: Subject) -> bool:
        return not name.startswith("<lambda>") and subject.was_scored_by(name, self._versions[name])

    def _ask(self, task: Task) -> list[Judgement] | None:
        """Calls the judge outside any trace. None means that its answer came too late."""
        trace_id = (OF_A_JUDGE + random_hex(16))[:32]
        untraced_parent = ids.parent_with_ids(trace_id, random_hex(8), sampled=False)
        token = context.attach(set_span_in_context(untraced_parent, context.Context()))
        deadline = monotonic() + self._timeout_s
        try:
            given = judgements.as_given_to(task.judge, task.subject.given, self._privacy)
            said = _as_judgements(task.name, awaited(task.judge(given), self._timeout_s))
            checked = [_checked(each, task.subject) for each in said]
            checked = judgements.without_repeats(checked, task.subject.place_of)
            return checked if monotonic() <= deadline else None
        except BaseException as error:  # No signal comes to this thread, so it is the judge's own.
            cause = f"{type(error).__name__}: {error}".removesuffix(": ")
            return [Judgement(task.name, error=cause)]
        finally:
            context.detach(token)

    def _file(self, task: Task, said: list[Judgement]) -> list[Judgement]:
        """Records the judgements as scores, and returns them with the id of their trace."""
        subject, filed = task.subject, []
        # A judge that failed in part has not scored the run, and will be asked again.
        is_whole = all(judgement.error is None for judgement in said)
        judge = task.name if is_whole else None
        version = subject.stamp(self._versions[task.name]) if is_whole else None
        for judgement in said:
            run, session = (
                subject.run_of(judgement) or subject.runs[-1],
                subject.session_of(judgement),
            )
            if judgement.error is None:
                judgement = self._placed(task, judgement, run, session)
            filed.append(replace(judgement, trace_id=run.trace_id))
            if self._telemetry is not None:
                origin = {"judge": judge, "judge_version": version, "session": session}
                judgements.file(self._telemetry, judgement, run._trace, **origin)
        subject.judges_left -= 1
        if not subject.judges_left:
            self._sum_up(subject)
        self._unflushed += len(said)
        if self._unflushed >= _SCORES_PER_FLUSH:
            self._flush()
        return filed

    def _placed(self, task: Task, judgement: Judgement, run: Run, session: str | None) -> Judgement:
        """Adds a score to its subject. It gets a `by` if it would replace another judge's score."""
        scores = task.subject.scores
        score = Score(
            name=judgement.name,
            value=judgement.value,
            label=judgement.label,
            by=judgement.by,
            span_id=judgement.span_id or run._trace.head.span_id,
            judge=task.name,
            session=session,
        )
        earlier = scores.get(slot_of(score))
        if earlier is not None and earlier.judge not in (None, task.name):
            by = " ".join(filter(None, (judgement.by, task.name)))
            judgement, score = replace(judgement, by=by), replace(score, by=by)
        if score.by is not None:  # It may have been recorded as a hash.
            scores.pop(slot_of(replace(score, by=as_hash(score.by))), None)
        scores[slot_of(score)] = score
        return judgement

    def _sum_up(self, subject: Subject) -> None:
        """Adds a subject's scores to the means, once all its judges are done."""
        with self._lock:
            for score in subject.scores.values():
                self._scores[score.name].add(score.value, score.label)

    def _flush(self) -> None:
        if self._telemetry is not None and self._unflushed:
            self._unflushed = 0
            self._telemetry.flush(_FLUSH_S)


def _by_name(judges: Iterable[Judge]) -> dict[str, Judge]:
    """The judges by name. Judges that share a name are numbered, as in "check#2"."""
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
    """Whether the value converts to a float, as NumPy's numbers do too."""
    return hasattr(type(value), "__float__")


def _as_judgements(name: str, returned: Any) -> list[Judgement]:
    """What a judge returned, as a list. It raises `TypeError` for anything unusable."""
    if returned is None:
        return []
    if _is_number(returned):
        return [Judgement(name, returned)]
    is_many = isinstance(returned, Iterable) and not isinstance(returned, str | bytes | Mapping)
    said = list(returned) if is_many else [returned]
    for each in said:
        if not isinstance(each, Judgement):
            what = f"a list with {type(each).__name__}" if is_many else type(each).__name__
            raise TypeError(f"it returned {what}, and not a bool, a number, Judgements or None")
    return said


def _checked(judgement: Judgement, subject: Subject) -> Judgement:
    """The judgement with its value as a float, or with an `error` if it can give no score."""
    value: Any = judgement.value
    error = judgement.error
    if error is None:
        if not (judgement.name and isinstance(judgement.name, str)):
            error = "ValueError: a Judgement needs a name"
        elif value is None and not (judgement.label and isinstance(judgement.label, str)):
            error = "ValueError: a Judgement needs a value, or text as its label"
        elif value is not None and not (_is_number(value) and math.isfinite(value)):
            error = f"ValueError: its value is {value!r:.40}, and not a finite number"
        elif judgement.trace_id not in (None, *(run.trace_id for run in subject.runs)):
            error = f"ValueError: it is of trace {judgement.trace_id}, and not of this run"
        elif subject.run_of(judgement) is None:
            error = f"ValueError: the run has no span {judgement.span_id}"
    value = None if error is not None or value is None else float(value)
    return replace(judgement, value=value, error=error)
