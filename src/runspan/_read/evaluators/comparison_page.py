"""A comparison as a page: the verdict, a chart of the scores, and a list of cases."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from runspan._core.texts import as_text
from runspan._read import page
from runspan._read.evaluators import differences, verdict
from runspan._read.evaluators.cases import Trial, mean, score_of
from runspan._read.evaluators.comparing import Comparison
from runspan._read.evaluators.differences import Piece
from runspan._read.page import reasons
from runspan._read.page.data import Scales, indented
from runspan._read.traces import numbers
from runspan._read.traces.rows import Score
from runspan._read.traces.run import Run

_MOODS = {"worse": "trouble", "better": "", "new": "plain", "same": "plain"}
_TRENDS = {1: "better", 0: "unclear", -1: "worse"}
_TITLE_CHARS = 200
_CHART_REACH = 46  # per cent of the chart's width, on each side of zero


def render(found: Comparison, objections: list[str], *, title: str) -> str:
    """The page's HTML. `objections` are the reasons why the new version fails."""
    findings = found.findings()
    better = [*found.repaired, *(case for score in found.scores.values() for case in score.better)]
    standings = dict.fromkeys(findings, "worse")
    for standing, names in (("better", better), ("new", found.only_new), ("same", found.paired)):
        standings |= {name: standing for name in names if name not in standings}
    numbered = {name: number for number, name in enumerate({**found.before, **found.after}, 1)}
    cases: list[dict[str, Any]] = [
        _case(found, name, numbered[name])
        | {"findings": findings.get(name, ()), "standing": standing, "mood": _MOODS[standing]}
        for name, standing in standings.items()
    ]
    scales = Scales(run._trace for case in cases for side in case["sides"].values() for run in side)

    def look(score: Score) -> str:
        level = scales.level(score)
        if level is None or score.name in found.lower_is_better:
            return ""
        return "low" if level < 0.5 else "high"

    return page.render(
        "comparison",
        ("text", "address", "comparison"),
        title=title,
        passes=not objections,
        conclusion=verdict.conclusion(found, objections),
        sentences=verdict.sentences(found),
        notes=list(verdict.notes(found)),
        rows=list(verdict.rows(found)),
        chart=list(_chart(found)),
        counts=Counter(standings.values()),
        cases=cases,
        look=look,
        shown=_shown,
        why=_why_it_ended_so,
    )


def _shown(value: Any) -> str:
    return indented(as_text(value))


def _chart(found: Comparison) -> Iterator[dict[str, Any]]:
    """Each score's change and interval, on a scale of its own with zero in the middle."""
    for name, score in found.scores.items():
        low, high = score.interval or (score.change, score.change)
        reach = max(abs(low), abs(high), abs(score.old), abs(score.new)) or 1
        places = [f"{50 + _CHART_REACH * each / reach:.1f}%" for each in (low, score.change, high)]
        yield {
            "name": name,
            "places": places,
            "change": f"{score.change:+.3g}",
            "trend": _TRENDS[found.trend(name)],
        }


def _case(found: Comparison, name: str, number: int) -> dict[str, Any]:
    """What the template needs to show one case.

    A question that names a case is content, so it is taken from what the page may show.
    """
    before, after = found.before.get(name, []), found.after.get(name, [])
    old, new = (_runs_of(trials) for trials in (before, after))
    question = next((run.question for run in (*old, *new) if run.question), None)
    is_shown = found.old.label or (question and name.endswith(question))
    title = name if is_shown else question or f"Case {number}"
    if len(title) > _TITLE_CHARS:
        title = f"{title[: _TITLE_CHARS // 2]} … {title[-_TITLE_CHARS // 2 :]}"
    answers = [_shown(runs[0].answer) if runs and runs[0].answer else None for runs in (old, new)]
    if answers[0] and answers[1]:
        pieces = list(differences.marked(answers[0], answers[1]))
    else:
        pieces = [[Piece(answer, differs=False)] if answer else [] for answer in answers]
    return {
        "id": f"case-{number}",
        "title": title,
        "question": None if question is None or title.endswith(question) else question,
        "figures": list(_figures(before, after)),
        "sides": {"Old": old, "New": new},
        "answers": dict(zip(("Old", "New"), pieces, strict=True)),
        "calls": differences.aligned(*(runs[0].tool_calls if runs else () for runs in (old, new))),
    }


def _runs_of(trials: list[Trial]) -> list[Run]:
    """A case's runs on one side. One that did not end well comes first, to be compared."""
    runs = [trial.shown for trial in trials if trial.shown is not None]
    return sorted(runs, key=lambda run: run.outcome == "done")


def _figures(before: list[Trial], after: list[Trial]) -> Iterator[str]:
    """A case's scores and cost, old and new, for its line in the list."""
    for name in sorted({name for trial in before + after for name in trial.numbers}):
        old, new = (score_of(trials, name) for trials in (before, after))
        yield f"{name} " + " → ".join("-" if each is None else f"{each:.3g}" for each in (old, new))
    if any(trial.cost is not None for trial in before + after):
        yield f"{_cost(before)} → {_cost(after)}"


def _cost(trials: list[Trial]) -> str:
    if (cost := mean(trial.cost for trial in trials)) is None:
        return "-"
    return f"${numbers.dollars(cost)}" + ("" if all(t.cost_complete for t in trials) else "+")


def _why_it_ended_so(run: Run) -> str | None:
    trace = run._trace
    row = trace.causes.get(trace.ending.decided_by, trace.ending.decided_by)
    reason = reasons.why_it_ended_so(row, trace.spans[row.span_id])
    return reason and f"{reason} (in {row.name})"
