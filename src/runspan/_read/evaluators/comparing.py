"""Pairs the cases of two versions, and finds those that got worse."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from fractions import Fraction
from statistics import NormalDist, fmean, median, stdev
from typing import Any, NamedTuple

import msgspec

from runspan._read.evaluators.cases import FAILURES, Side, Trial, mean, score_of

LEAST_PAIRS = 5  # With fewer, an interval would say more than is known.
_NOISE = 1e-9  # what adding floats in another order may change


class Pair(NamedTuple):
    """One case's mean for one score, in the old version and in the new."""

    old: float
    new: float


class Change(msgspec.Struct, kw_only=True):
    """How one score changed over the cases that have it on both sides.

    `interval` is the 95% interval of `change`. `better` and `worse` name cases, the largest move
    first.
    """

    old: float
    new: float
    change: float
    interval: tuple[float, float] | None
    better: list[str]
    worse: list[str]


class Comparison:
    """What changed between two versions, case by case."""

    def __init__(self, old: Side, new: Side, lower_is_better: Collection[str] = ()) -> None:
        self.old, self.new = old, new
        self.lower_is_better = lower_is_better
        by_turn = old.has_conversations or new.has_conversations
        self.before, self.after = old.cases(by_turn=by_turn), new.cases(by_turn=by_turn)
        self.paired = [case for case in self.before if case in self.after]
        self.only_old = [case for case in self.before if case not in self.after]
        self.only_new = [case for case in self.after if case not in self.before]
        self.newly_failed = [case for case in self.paired if self._rise_in_failures(case) > 0]
        self.repaired = [case for case in self.paired if self._is_repaired(case)]
        self.missing: dict[str, list[str]] = {}  # the scores that each case has lost
        self.relabelled: dict[str, list[str]] = {}  # each case's changed labels, in words
        self.pairs: dict[str, dict[str, Pair]] = {}  # by score, and then by case
        self.label_pairs = Counter[str]()  # the number of cases whose labels were compared
        for case in self.paired:
            self._pair_scores(case)
        self.scores = {name: self._change(name) for name in sorted(self.pairs)}

    def _rise_in_failures(self, case: str) -> float:
        """How much more often a case fails, or stops short of its end."""
        before, after = self.before[case], self.after[case]
        fewer_done = _share(before, ["done"]) - _share(after, ["done"])
        return max(_share(after, FAILURES) - _share(before, FAILURES), fewer_done)

    def _is_repaired(self, case: str) -> bool:
        return _share(self.after[case], FAILURES) == 0 < _share(self.before[case], FAILURES)

    def _pair_scores(self, case: str) -> None:
        """Pairs a case's scores, and notes those that it lost and labels that changed."""
        before, after = self.before[case], self.after[case]
        for name in sorted({name for trial in before for name in (*trial.numbers, *trial.labels)}):
            old, new = score_of(before, name), score_of(after, name)
            old_labels, new_labels = _label_shares(before, name), _label_shares(after, name)
            if old is not None and new is not None:
                self.pairs.setdefault(name, {})[case] = Pair(old, new)
            if new is None and (old is not None or not new_labels):
                self.missing.setdefault(case, []).append(name)
            elif old_labels != new_labels:
                change = f"{_listed(old_labels, old)} to {_listed(new_labels, new)}"
                self.relabelled.setdefault(case, []).append(f"{name} changed from {change}")
            if old_labels and new_labels:
                self.label_pairs[name] += 1

    def sign(self, name: str) -> int:
        """1 if a higher value of the score is better, and -1 if a lower one is."""
        return -1 if name in self.lower_is_better else 1

    def _falls(self, name: str, case: str) -> Iterator[str]:
        """In words, where a case's score got worse: on the spans of some name, or as a whole."""
        before, after = self.before[case], self.after[case]
        places = {place for trial in before + after for place in trial.numbers.get(name, ())}
        for place in [None, *sorted(places)] if len(places) > 1 else [None]:
            old, new = score_of(before, name, place), score_of(after, name, place)
            if old is not None and new is not None and (new - old) * self.sign(name) < -_NOISE:
                where = "" if place is None else f" of {place or 'the run'}"
                yield f"{name}{where} went from {old:.4g} to {new:.4g}"

    def _change(self, name: str) -> Change:
        pairs = self.pairs[name]
        moves = {case: pair.new - pair.old for case, pair in pairs.items()}
        largest_first = sorted(moves, key=lambda case: -abs(moves[case]))
        worse = dict.fromkeys(case for case in largest_first if any(self._falls(name, case)))
        rose = (case for case in largest_first if moves[case] * self.sign(name) > _NOISE)
        return Change(
            old=_rounded(fmean(pair.old for pair in pairs.values())),
            new=_rounded(fmean(pair.new for pair in pairs.values())),
            change=_rounded(fmean(moves.values())),
            interval=interval(list(moves.values())),
            better=[case for case in rose if case not in worse],
            worse=list(worse),
        )

    def trend(self, name: str) -> int:
        """1 if a score's whole interval is on the better side, -1 on the worse, and else 0."""
        return _side_of_zero(self.scores[name].interval) * self.sign(name)

    def failure_trend(self) -> int:
        """1 if runs clearly fail less often, -1 if clearly more often, and else 0."""
        falls = [
            _share(self.before[case], FAILURES) - _share(self.after[case], FAILURES)
            for case in self.paired
        ]
        return _side_of_zero(interval(falls))

    def has_fallen(self, name: str, *, by_mean: bool) -> bool:
        """Whether the score got worse in any case or, `by_mean`, clearly on average."""
        score = self.scores[name]
        if by_mean and score.interval is not None:
            return self.trend(name) < 0
        return bool(score.worse)

    def objections(self, *, by_mean: bool) -> list[str]:
        """In words, each reason why the new version fails. It passes if there is none."""
        total, found = len(self.before), []
        fallen = [name for name in self.scores if self.has_fallen(name, by_mean=by_mean)]
        counted = [
            *((self.scores[name].worse, f"{name} got worse in") for name in fallen),
            (self.newly_failed, "runs now fail or stop short in"),
            (self.relabelled, "a label changed in"),
            (self.missing, "a score is missing in"),
            (self.only_old, "there is no new run for"),
        ]
        for cases, what in counted:
            if cases:
                found.append(f"{what} {len(cases):,} of {total:,} case{'s' if total > 1 else ''}")
        if lost := self.old.uncomparable + self.new.uncomparable:
            found.append(f"{lost:,} of the scored or failed runs cannot be paired")
        if not (self.scores or self.label_pairs):
            found.append("no score was compared")
        for name in sorted(set(self.lower_is_better) - self.scores.keys()):
            found.append(f"no score is named {name}")
        return found

    def findings(self) -> dict[str, list[str]]:
        """In words, what is worse about each case."""
        found = {case: ["it has no new run"] for case in self.only_old}
        for case in self.newly_failed:
            found[case] = [_how_it_failed(self.after[case])]
        for name, score in self.scores.items():
            for case in score.worse:
                found.setdefault(case, []).extend(self._falls(name, case))
        for case, changes in self.relabelled.items():
            found.setdefault(case, []).extend(changes)
        for case, names in self.missing.items():
            found.setdefault(case, []).extend(f"it has no score for {name}" for name in names)
        return found

    def cost(self, cases: dict[str, list[Trial]]) -> float | None:
        """The mean cost of one side's paired cases, counting all that is known of each."""
        if all(trial.cost is None for trial in self._trials(cases)):
            return None
        return mean(mean(trial.cost or 0 for trial in cases[case]) for case in self.paired)

    def is_cost_complete(self, cases: dict[str, list[Trial]]) -> bool:
        return all(trial.cost_complete for trial in self._trials(cases))

    def p50_s(self, cases: dict[str, list[Trial]]) -> float | None:
        return median(trial.duration_s for trial in self._trials(cases)) if self.paired else None

    def _trials(self, cases: dict[str, list[Trial]]) -> Iterator[Trial]:
        return (trial for case in self.paired for trial in cases[case])

    def as_data(self) -> dict[str, Any]:
        """The comparison as `compare --json` prints it."""
        sides = {"old": self.before, "new": self.after}
        return {
            "version": 1,
            "paired": len(self.paired),
            "only_old": self.only_old,
            "only_new": self.only_new,
            "missing": list(self.missing),
            "newly_failed": self.newly_failed,
            "repaired": self.repaired,
            "relabelled": list(self.relabelled),
            "scores": self.scores,
            "compared": {name: len(self.pairs[name]) for name in self.scores},
            "cost": {name: self.cost(cases) for name, cases in sides.items()},
            "cost_complete": all(map(self.is_cost_complete, sides.values())),
            "p50_s": {name: self.p50_s(cases) for name, cases in sides.items()},
        }


def _share(trials: list[Trial], outcomes: Collection[str]) -> float:
    """The share of the trials that ended with one of these outcomes."""
    return sum(trial.outcome in outcomes for trial in trials) / len(trials)


def _how_it_failed(trials: list[Trial]) -> str:
    bad = [trial for trial in trials if trial.outcome != "done"]
    first = next((trial for trial in bad if trial.outcome in FAILURES), bad[0])
    how = "failed" if first.outcome == "failed" else f"ended as {first.outcome}"
    if first.error_type not in (None, "_OTHER"):
        how += f" with {first.error_type}"
    return f"{len(bad)} of its {len(trials)} runs {how}" if len(trials) > 1 else f"its run {how}"


def _label_shares(trials: list[Trial], name: str) -> dict[tuple[str, str], Fraction]:
    """How often a case has each label that stands for no number, on the spans of each name."""
    counts = Counter(label for trial in trials for label in trial.labels.get(name, ()))
    return {label: Fraction(count, counts.total()) for label, count in counts.items()}


def _listed(labels: dict[tuple[str, str], Fraction], number: float | None) -> str:
    """A case's labels in words, or its number if it has no labels."""
    words = [
        " ".join(filter(None, (label, place and f"on {place}", f"({share})" if share < 1 else "")))
        for (place, label), share in sorted(labels.items())
    ]
    return " and ".join(words) or f"{number:.4g}"


def _side_of_zero(ends: tuple[float, float] | None) -> int:
    """1 if the interval is wholly above 0, -1 if wholly below, and else 0."""
    if ends is None or ends[0] <= 0 <= ends[1]:
        return 0
    return 1 if ends[0] > 0 else -1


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
