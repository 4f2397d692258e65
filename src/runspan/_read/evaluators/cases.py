"""Sorts one version's runs into cases, by the key that pairs them with the other version's."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from hashlib import blake2b
from statistics import fmean

import msgspec

from runspan._core.texts import as_text
from runspan._read.traces.ending import UNFINISHED
from runspan._read.traces.rows import TROUBLE
from runspan._read.traces.run import Run
from runspan._read.traces.session import session_key

FAILURES = (*TROUBLE, "cancelled")
_OMITTED_QUESTION = "runspan.input.omitted_chars"
_LONGEST_LEAD = 200


class Trial(msgspec.Struct, kw_only=True):
    """What a comparison keeps of one run."""

    key: str
    session: str
    outcome: str
    error_type: str | None
    cost: float | None
    cost_complete: bool
    duration_s: float
    # Both go by a score's name, and then by the name of the judged span, which is "" for the top.
    numbers: dict[str, dict[str, list[float]]]
    labels: dict[str, list[tuple[str, str]]]  # those that stand for no number
    shown: Run | None = None  # as a page may show it


class Side:
    """The runs of one version, old or new. A run's case is its `label`, or else its question."""

    def __init__(self, name: str, label: str | None) -> None:
        self.name, self.label = name, label
        self.trials: list[Trial] = []
        self.runs = self.unfinished = self.without_key = 0
        self.uncomparable = 0  # runs with no key that have a score, or did not end well
        self.is_sample = False
        self._long_questions = Counter[object]()

    def add(self, run: Run, shown: Run | None = None) -> None:
        """Adds a run, or counts why it cannot be compared. `shown` is its copy for a page."""
        self.runs += 1
        self.is_sample |= run._trace.keep_share is not None
        if run.outcome == UNFINISHED:
            self.unfinished += 1
        elif (key := self._key_of(run)) is None:
            self.without_key += 1
            self.uncomparable += bool(run.scores) or run.outcome != "done"
        else:
            self.trials.append(_trial(run, key, shown))

    def _key_of(self, run: Run) -> str | None:
        """The text that names the run's case, or None if it has none."""
        key = run.question if self.label is None else run.labels.get(self.label)
        if key not in (None, ""):
            return as_text(key)
        size = run._trace.spans[run._trace.head.span_id].attributes.get(_OMITTED_QUESTION)
        if self.label is not None or size is None:
            return None
        # A question over the size limit was left out. Those of one size pair in their order.
        self._long_questions[size] += 1
        return f"Question {self._long_questions[size]} with {size} characters"

    @property
    def has_conversations(self) -> bool:
        """Whether the runs are turns of conversations, and not one batch of questions."""
        keys = [trial.key for trial in self.trials if trial.session]
        sessions = {trial.session for trial in self.trials if trial.session}
        return len(sessions) > 1 or len(set(keys)) < len(keys)

    def cases(self, *, by_turn: bool) -> dict[str, list[Trial]]:
        """The trials by case. With `by_turn`, a case's name includes the turns that led to it."""
        cases: dict[str, list[Trial]] = {}
        last_turns: dict[str, str] = {}
        repeats = Counter[tuple[str, str]]()
        for trial in self.trials:
            case = trial.key
            if by_turn and trial.session and self.label is None:
                if (lead := last_turns.get(trial.session)) is not None:
                    case = f"{_shortened(lead)} → {case}"
                last_turns[trial.session] = case
            elif by_turn and trial.session:
                repeats[trial.session, case] += 1
                if (turn := repeats[trial.session, case]) > 1:
                    case = f"{case}, turn {turn}"
            cases.setdefault(case, []).append(trial)
        return cases


def _shortened(lead: str) -> str:
    """The earlier turns' names, with a digest in place of the end of a long one."""
    if len(lead) <= _LONGEST_LEAD:
        return lead
    digest = blake2b(lead.encode(errors="replace"), digest_size=6).hexdigest()
    return f"{lead[:80]}… ({digest})"


def _trial(run: Run, key: str, shown: Run | None) -> Trial:
    numbers: dict[str, dict[str, list[float]]] = {}
    labels = defaultdict[str, list[tuple[str, str]]](list)
    for row in run._trace.rows:
        place = "" if row is run._trace.top else row.name
        for score in (given.score for given in row.scores):
            if score.number is None:
                labels[score.name].append((place, score.label or ""))
            else:
                numbers.setdefault(score.name, {}).setdefault(place, []).append(score.number)
    return Trial(
        key=key,
        session=session_key(run),
        outcome=run.outcome,
        error_type=run.error.type if run.error else None,
        cost=run.usage.cost,
        cost_complete=run.cost_complete,
        duration_s=run.duration_s,
        numbers=numbers,
        labels=dict(labels),
        shown=shown,
    )


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that are known."""
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def score_of(trials: list[Trial], name: str, place: str | None = None) -> float | None:
    """A case's mean for one score, over all its spans or over those named `place`."""

    def of_one(trial: Trial) -> float | None:
        by_place = trial.numbers.get(name, {})
        return mean(
            v for where, values in by_place.items() if place in (None, where) for v in values
        )

    return mean(map(of_one, trials))
