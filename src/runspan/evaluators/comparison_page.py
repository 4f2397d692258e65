"""A comparison as a page, with each case's runs side by side."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from runspan.evaluators.comparing import Comparison
from runspan.texts import as_text
from runspan.traces import page
from runspan.traces.page.data import Scales, indented
from runspan.traces.rows import Score

_MOODS = {"worse": "trouble", "better": "", "new": "plain", "same": "plain"}
_TITLE_CHARS = 200


def render(
    found: Comparison,
    *,
    title: str,
    rows: Sequence[tuple[str, list[str]]],
    notes: Sequence[str],
    passes: bool,
) -> str:
    """`rows` and `notes` are what the terminal shows too."""
    findings = found.findings()
    better = [case for score in found.scores.values() for case in score.better]
    standings = dict.fromkeys(findings, "worse")
    for standing, names in (("better", better), ("new", found.only_new), ("same", found.paired)):
        standings |= {name: standing for name in names if name not in standings}
    cases: list[dict[str, Any]] = [
        _case(found, name, number)
        | {"findings": findings.get(name, ()), "standing": standing, "mood": _MOODS[standing]}
        for number, (name, standing) in enumerate(standings.items(), 1)
    ]
    scales = Scales(run._trace for case in cases for side in case["sides"].values() for run in side)

    def look(score: Score) -> str:
        level = scales.level(score)
        if level is None or score.name in found.lower_is_better:
            return ""
        return "low" if level < 0.5 else "high"

    counts = Counter(standings.values())
    return page.render(
        "comparison",
        ("text", "comparison"),
        title=title,
        rows=rows,
        notes=notes,
        passes=passes,
        counts=", ".join(f"{count:,} {standing}" for standing, count in counts.items()),
        cases=cases,
        look=look,
        shown=lambda value: indented(as_text(value)),
    )


def _case(found: Comparison, name: str, number: int) -> dict[str, Any]:
    """A question that names a case is content, so it is taken from what the page may show."""
    sides = {
        word: [trial.shown for trial in side.cases.get(name, ()) if trial.shown is not None]
        for word, side in (("Old", found.old), ("New", found.new))
    }
    question = next((run.question for runs in sides.values() for run in runs if run.question), None)
    title = (name if found.old.label else question or f"Case {number}")[:_TITLE_CHARS]
    return {"title": title, "question": None if question == title else question, "sides": sides}
