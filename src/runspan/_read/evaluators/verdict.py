"""Says what a comparison found, in words and as a table, for the terminal and the page."""

from __future__ import annotations

from collections.abc import Iterator

from runspan._read.evaluators.comparing import LEAST_PAIRS, Comparison
from runspan._read.traces import numbers
from runspan._read.traces.trace import SAMPLE_NOTE

_SAME_WITHIN = 0.01


def sentences(found: Comparison) -> list[str]:
    """Which side is which, and how quality, cost and time moved."""
    said = [f"The old version is {found.old.name}, and the new one is {found.new.name}."]
    if found.paired:
        said += [_quality(found), _cost(found), _time(found)]
    if found.repaired:
        said.append(f"Runs no longer fail in {len(found.repaired):,} of the cases.")
    if found.only_new:
        said.append(f"Cases that only the new version has are left out: {len(found.only_new):,}.")
    return said


def conclusion(found: Comparison, objections: list[str]) -> str:
    """Why the new version passes or fails."""
    if objections:
        return f"Failed, because {', and '.join(objections)}."
    if found.findings():
        return "Passed, because the worse cases are within the noise."
    return f"Passed, because no case got worse, of {len(found.paired):,} compared."


def _quality(found: Comparison) -> str:
    trends = {name: found.trend(name) for name in found.scores}
    trends["the failure rate"] = found.failure_trend()
    better = ", ".join(name for name, trend in trends.items() if trend > 0)
    worse = ", ".join(name for name, trend in trends.items() if trend < 0)
    if better and worse:
        return f"Quality is worse in {worse}, and better in {better}."
    if better or worse:
        return f"Quality is {'better' if better else 'worse'} in {better or worse}."
    if len(found.paired) < LEAST_PAIRS:
        return f"Quality is not clearly changed, since that takes {LEAST_PAIRS} cases to tell."
    return "Quality is not clearly changed."


def _cost(found: Comparison) -> str:
    old, new = found.cost(found.before), found.cost(found.after)
    if old is None or new is None:
        sides = "either version" if old is new else f"the {'old' if old is None else 'new'} version"
        return f"The cost is {'not known' if old is new else 'unknown'} for {sides}."
    is_old_whole, is_new_whole = map(found.is_cost_complete, (found.before, found.after))
    was, now = (
        f"${numbers.dollars(cost)}" if is_whole else f"at least ${numbers.dollars(cost)}"
        for cost, is_whole in ((old, is_old_whole), (new, is_new_whole))
    )
    if is_old_whole and is_new_whole:
        return f"The cost of a case {_moved(old, new, was, now)}."
    # An unknown part may be any size, so the direction is known only if it cannot turn it.
    if (is_old_whole and new > old) or (is_new_whole and new < old):
        return f"The cost of a case {'rose' if new > old else 'fell'} from {was} to {now}."
    return f"The cost of a case was {was} and is {now}, since some calls have no price."


def _time(found: Comparison) -> str:
    old, new = found.p50_s(found.before) or 0, found.p50_s(found.after) or 0
    was, now = numbers.duration(old * 1e9), numbers.duration(new * 1e9)
    return f"The median time {_moved(old, new, was, now)}."


def _moved(old: float, new: float, was: str, now: str) -> str:
    """In words, how a figure changed. `was` and `now` are the two values as they are printed."""
    if was == now or abs(new - old) <= _SAME_WITHIN * old:
        return f"stayed at {now}"
    words = f"{'rose' if new > old else 'fell'} from {was} to {now}"
    if not old:
        return words
    return (
        f"{words} ({new / old:,.1f} times)" if new >= 2 * old else f"{words} ({new / old - 1:+.0%})"
    )


def notes(found: Comparison) -> Iterator[str]:
    """What was left out of the comparison, and what to do about it."""
    key = found.old.label
    named = "question" if key is None else f"label {key!r}"
    advice = "; record content, or give --key label:NAME" if key is None else ""
    for word, side in (("old", found.old), ("new", found.new)):
        if not side.runs:
            yield f"there is no {word} run"
        if side.without_key:
            yield f"{side.without_key} of the {side.runs} {word} runs have no {named}{advice}"
        if side.unfinished:
            yield f"{side.unfinished} of the {side.runs} {word} runs are unfinished, and so missing"
    if not found.paired:
        yield f"nothing is compared, since no {named} is on both sides"
    elif not (found.scores or found.label_pairs):
        yield "no score is compared, since no case has one on both sides; run `runspan evaluate`"
    for name in set(found.lower_is_better) - found.scores.keys():
        yield f"--lower-is-better names {name!r}, and no such score is compared"
    if found.old.is_sample or found.new.is_sample:
        yield SAMPLE_NOTE


def rows(found: Comparison) -> Iterator[tuple[str, list[str]]]:
    """A heading, and then the figures of each score."""
    total = len(found.paired)
    yield "score", ["old", "new", "change", "95% interval", "better", "worse", "cases"]
    for name, score in found.scores.items():
        interval = "{:+.2g} to {:+.2g}".format(*score.interval) if score.interval else "-"
        means = [f"{score.old:.3g}", f"{score.new:.3g}", f"{score.change:+.3g}"]
        counts = [str(len(score.better)), str(len(score.worse))]
        yield name, [*means, interval, *counts, f"{len(found.pairs[name])} of {total}"]
    for name, count in sorted(found.label_pairs.items()):
        yield f"{name} (labels)", [*["-"] * 6, f"{count} of {total}"]
