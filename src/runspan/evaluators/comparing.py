"""Pairs the runs of two versions into cases, and finds those that got worse."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from statistics import NormalDist, fmean, median, stdev
from typing import Any, NamedTuple

import msgspec

from runspan.texts import as_text
from runspan.traces.rows import TROUBLE
from runspan.traces.run import Run

LEAST_PAIRS = 5  # With fewer, an interval would say more than is known.

_NOISE = 1e-9  # what adding floats in another order may change


class Trial(msgspec.Struct, kw_only=True):
    """What is kept of one run. A score whose label stands for no number is None."""

    failed: bool
    cost: float | None
    duration_s: float
    scores: dict[str, float | None]
    shown: Run | None = None  # as a page may show it


class Side:
    """One version's runs, by case. `label` names the case, or else the question does."""

    def __init__(self, label: str | None) -> None:
        self.cases: dict[str, list[Trial]] = {}
        self.runs = self.without_key = 0
        self.label = label

    def add(self, run: Run, shown: Run | None = None) -> None:
        self.runs += 1
        key = run.question if self.label is None else run.labels.get(self.label)
        if key in (None, ""):
            self.without_key += 1
            return
        trial = Trial(
            failed=run.outcome in TROUBLE,
            cost=run.usage.cost if run.cost_complete else None,
            duration_s=run.duration_s,
            scores={
                name: _mean(score.number for score in run.scores if score.name == name)
                for name in {score.name for score in run.scores}
            },
            shown=shown,
        )
        self.cases.setdefault(as_text(key), []).append(trial)


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


class Pair(NamedTuple):
    old: float
    new: float


class Change(msgspec.Struct, kw_only=True):
    """One score over the cases that have it on both sides. The largest moves come first."""

    old: float
    new: float
    change: float
    interval: tuple[float, float] | None
    better: list[str]
    worse: list[str]


class Comparison:
    def __init__(self, old: Side, new: Side, lower_is_better: Collection[str] = ()) -> None:
        self.old, self.new = old, new
        self.lower_is_better = lower_is_better
        self.paired = [case for case in old.cases if case in new.cases]
        self.only_old = [case for case in old.cases if case not in new.cases]
        self.only_new = [case for case in new.cases if case not in old.cases]
        self.newly_failed = [
            case for case in self.paired if _failed(new.cases[case]) > _failed(old.cases[case])
        ]
        self.missing: dict[str, list[str]] = {}  # the scores that each case has lost
        self.pairs: dict[str, dict[str, Pair]] = {}  # by score, and then by case
        self.only_labels = set[str]()
        for case in self.paired:
            self._pair_scores(case)
        self.scores = {name: self._change(name) for name in sorted(self.pairs)}

    def _pair_scores(self, case: str) -> None:
        before, after = _scores(self.old.cases[case]), _scores(self.new.cases[case])
        for name, old in sorted(before.items()):
            new = after.get(name)
            if name not in after or (new is None and old is not None):
                self.missing.setdefault(case, []).append(name)
            elif old is None or new is None:
                self.only_labels.add(name)
            else:
                self.pairs.setdefault(name, {})[case] = Pair(old, new)

    def _sign(self, name: str) -> int:
        return -1 if name in self.lower_is_better else 1

    def _change(self, name: str) -> Change:
        pairs = self.pairs[name]
        moves = {case: pair.new - pair.old for case, pair in pairs.items()}
        largest_first = sorted(moves, key=lambda case: -abs(moves[case]))
        return Change(
            old=_rounded(fmean(pair.old for pair in pairs.values())),
            new=_rounded(fmean(pair.new for pair in pairs.values())),
            change=_rounded(fmean(moves.values())),
            interval=interval(list(moves.values())),
            better=[case for case in largest_first if moves[case] * self._sign(name) > _NOISE],
            worse=[case for case in largest_first if moves[case] * self._sign(name) < -_NOISE],
        )

    def has_fallen(self, name: str, *, by_mean: bool) -> bool:
        score = self.scores[name]
        if by_mean and score.interval is not None:
            return all(end * self._sign(name) < 0 for end in score.interval)
        return bool(score.worse)

    def passes(self, *, by_mean: bool) -> bool:
        """One that has compared no score does not, nor one that was to turn an unknown score."""
        if not self.scores or not self.scores.keys() >= set(self.lower_is_better):
            return False
        fell = any(self.has_fallen(name, by_mean=by_mean) for name in self.scores)
        return not (fell or self.only_old or self.missing or self.newly_failed)

    def findings(self) -> dict[str, list[str]]:
        """In words, what is worse about each case."""
        found = {case: ["it has no new run"] for case in self.only_old}
        for case in self.newly_failed:
            trials = self.new.cases[case]
            share = f"{sum(trial.failed for trial in trials)} of its {len(trials)} runs failed"
            found[case] = [share if len(trials) > 1 else "its run failed"]
        for name, score in self.scores.items():
            for case in score.worse:
                old, new = self.pairs[name][case]
                found.setdefault(case, []).append(f"{name} went from {old:.4g} to {new:.4g}")
        for case, names in self.missing.items():
            found.setdefault(case, []).extend(f"it has no score for {name}" for name in names)
        return found

    def as_data(self) -> dict[str, Any]:
        sides = {"old": self.old, "new": self.new}
        costs = [
            {name: _mean(trial.cost for trial in side.cases[case]) for name, side in sides.items()}
            for case in self.paired
        ]
        costs = [pair for pair in costs if None not in pair.values()]
        return {
            "version": 1,
            "paired": len(self.paired),
            "only_old": self.only_old,
            "only_new": self.only_new,
            "missing": list(self.missing),
            "newly_failed": self.newly_failed,
            "scores": self.scores,
            "cost": {name: _mean(pair[name] for pair in costs) for name in sides},
            "p50_s": {name: self._p50_s(side) for name, side in sides.items()},
        }

    def _p50_s(self, side: Side) -> float | None:
        durations = [trial.duration_s for case in self.paired for trial in side.cases[case]]
        return median(durations) if durations else None


def _failed(trials: list[Trial]) -> float:
    return sum(trial.failed for trial in trials) / len(trials)


def _scores(trials: list[Trial]) -> dict[str, float | None]:
    names = {name for trial in trials for name in trial.scores}
    return {name: _mean(trial.scores.get(name) for trial in trials) for name in names}


def _rounded(value: float) -> float:
    return round(value, 12) + 0.0  # Adding turns -0.0 into 0.0.


def interval(changes: Sequence[float]) -> tuple[float, float] | None:
    """Student's 95% interval of the mean."""
    if len(changes) < LEAST_PAIRS:
        return None
    margin = _student_t(len(changes) - 1) * stdev(changes) / math.sqrt(len(changes))
    return _rounded(fmean(changes) - margin), _rounded(fmean(changes) + margin)


def _student_t(freedom: int) -> float:
    """The 97.5% point, by Abramowitz and Stegun 26.7.5. From 4 degrees on it is within 0.001."""
    z = NormalDist().inv_cdf(0.975)
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return float(sum(term / freedom**power for power, term in enumerate(terms)))
