"""What the page's script is given. Each text is there once, and spans refer to it by number."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from statistics import fmean
from typing import Any

import msgspec

from runspan._core.conventions.attributes import SCORE_EVENT
from runspan._core.spans import as_plain_data
from runspan._core.texts import as_text
from runspan._read.page import reasons
from runspan._read.traces import accounts, conversation, rows, summary
from runspan._read.traces.conversation import ANSWERED, ASKED, Instead, Line, Message, Side
from runspan._read.traces.rows import Row, Score, ScoreRecord
from runspan._read.traces.run import Run
from runspan._read.traces.saved import SavedSpan
from runspan._read.traces.trace import SAMPLE_NOTE, Trace

_QUESTION_CHARS = 300
_WITH_CONTENT = ("chat", "dispatch", "workflow", "tool", "retrieval")
_ALWAYS = ("name", "depth", "startMs", "durationMs", "outcome")


@dataclass(frozen=True, kw_only=True)
class View:
    """The flags of `runspan show`. `filters` names those that leave something out."""

    failed: bool = False
    depth: int | None = None
    content: bool = False
    tool_content: bool = False
    prices: bool = False
    filters: Sequence[str] = ()
    # For each span of a coding agent's session, the switches that its file's content needs
    in_files: Mapping[str, frozenset[str]] = field(default_factory=dict)


def switches_by_span(traces: Iterable[Trace]) -> dict[str, frozenset[str]]:
    """`View.in_files`, from sessions that were read with all their content."""
    return {
        row.span_id: reasons.switches_needed(row, chain(*_both_sides(trace.spans[row.span_id])))
        for trace in traces
        for row in trace.rows
    }


def _both_sides(span: SavedSpan, instead: Instead | None = None) -> list[list[Line]]:
    return [conversation.lines(span, side, instead) for side in (ASKED, ANSWERED)]


def data_of(traces: Sequence[Trace], view: View) -> dict[str, Any]:
    """The data for the page. Its totals are of whole traces, whatever `view` leaves out."""
    chosen = [(trace, rows.chosen(trace.rows, view.failed, view.depth)) for trace in traces]
    if not any(shown for _, shown in chosen):
        chosen = [(trace, rows.chosen(trace.rows, False, view.depth)) for trace in traces]
    writer = _Writer(view, Scales(traces))
    listed = [writer.trace(trace, shown) for trace, shown in chosen if shown]
    return {
        "traces": listed,
        "texts": list(map(indented, writer.texts)),
        "summary": msgspec.structs.replace(summary.of(traces), runs=[]),
        "runs": sum(trace.top is not None for trace in traces),
        "filters": view.filters,
        "isPriced": view.prices,
        "sampleNote": SAMPLE_NOTE if any(t.keep_share is not None for t in traces) else "",
    }


def indented(text: str) -> str:
    """The text indented if it is JSON, with its numbers as they were written."""
    try:
        return msgspec.json.format(text, indent=2) if text.startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        return text


class Scales:
    """Where a score lies, from 0 to 1, among those of its name."""

    def __init__(self, traces: Iterable[Trace]) -> None:
        self._ranges: dict[str, tuple[float, float]] = {}
        for score in (g.score for trace in traces for row in trace.rows for g in row.scores):
            if (number := score.number) is not None:
                low, high = self._ranges.get(score.name, (number, number))
                self._ranges[score.name] = min(low, number), max(high, number)

    def level(self, score: Score) -> float | None:
        """How good the score is, from 0 to 1, or None if that is unknown.

        A threshold decides if there is one. Otherwise a score between 0 and 1 is its own level.
        """
        if (number := score.number) is None:
            return None
        if score.threshold is not None:
            return float(number >= score.threshold)
        low, high = self._ranges[score.name]
        if low >= 0 and high <= 1:
            return number
        return (number - low) / (high - low) if high > low else None


class _Writer:
    """Turns traces into the page's data. `texts` numbers each distinct text."""

    def __init__(self, view: View, scales: Scales) -> None:
        self.texts: dict[str, int] = {"": 0}
        self._view, self._scales = view, scales

    def _text(self, text: str | None) -> int:
        """The number of a text, which is added if it is new."""
        return self.texts.setdefault(text or "", len(self.texts))

    def _pairs(self, pairs: Iterable[tuple[str, str] | Line]) -> list[int]:
        flat = ((p.speaker, p.text) if isinstance(p, Line) else p for p in pairs)
        return [self._text(text) for pair in flat for text in pair]

    def _facts(self, attributes: Mapping[str, Any], hidden: Container[str] = ()) -> list[int]:
        return self._pairs(
            (k, as_text(as_plain_data(v))) for k, v in attributes.items() if k not in hidden
        )

    def _labels(self, labels: Mapping[str, Any]) -> list[int]:
        return [
            self._text(f"{name}={as_text(as_plain_data(value))}") for name, value in labels.items()
        ]

    def trace(self, trace: Trace, shown: list[Row]) -> dict[str, Any]:
        top, run = trace.head, Run(trace) if trace.top else None
        calls = {row.call_id: trace.spans[row.span_id] for row in trace.rows if row.call_id}
        instead = partial(self._instead, calls, trace.spans[top.span_id].provenance == "session")
        said = {row: _both_sides(trace.spans[row.span_id], instead) for row in trace.rows}
        asking = (row for row in shown if any(line.speaker == "user" for line in said[row][0]))
        opens_on = top if any(said[top]) and top in shown else next(asking, top)
        heading = summary.heading(trace.rows)
        return {
            "id": trace.id,
            "isRun": run is not None,
            "name": self._text(top.name),
            "question": self._text(((run is not None and run.question) or "")[:_QUESTION_CHARS]),
            "outcome": self._text(top.outcome if run is None else run.outcome),
            "failures": len(set(trace.causes.values())),
            "session": self._text(None if run is None else run.session),
            "user": self._text(None if run is None else run.principal),
            "scores": self._means(trace),
            "cost": trace.usage.cost,
            "partialCost": any(gap.cost for gap in trace.gaps),
            "estimatedCost": accounts.has_estimates(trace.rows),
            "startMs": top.start_ns / 1e6,
            "durationMs": (top if run is None else trace.ending).duration_ns / 1e6,
            "estimated": top.estimated,
            "labels": [] if run is None else self._labels(run.labels),
            "about": [self._text(each) for each in (*heading.models, heading.session) if each],
            "top": shown.index(top) if top in shown else 0,
            "opensOn": shown.index(opens_on) if opens_on in shown else 0,
            "spans": [self._span(row, trace.spans[row.span_id], said[row]) for row in shown],
        }

    def _instead(
        self, calls: Mapping[str, SavedSpan], is_session: bool, part: Message, side: Side
    ) -> str:
        """For a tool's value that a message lacks, the one on the call's span, or why not."""
        span = calls.get(str(part.get("id")))
        if span is not None and (own := conversation.lines(span, side)):
            return own[0].text
        if is_session and not self._view.tool_content:
            return "(add --tool-content to see it)"
        return reasons.why_a_message_lacks(part) or "(not in the trace)"

    def _means(self, trace: Trace) -> list[dict[str, Any]]:
        """The mean of each score's name, over the whole trace."""
        by_name: dict[str, list[Score]] = {}
        for score in (given.score for row in trace.rows for given in row.scores):
            by_name.setdefault(score.name, []).append(score)
        means = []
        for name, scores in sorted(by_name.items()):
            values = [score.value for score in scores if score.value is not None]
            labels = dict.fromkeys(score.label or "" for score in scores)
            said = f"{fmean(values):.3g}" if values else "/".join(labels)
            levels = [level for level in map(self._scales.level, scores) if level is not None]
            text = f"{name} {said} ({len(scores)} scores)" if len(scores) > 1 else f"{name} {said}"
            level = fmean(levels) if levels else None
            value = fmean(values) if values else level
            means.append({"name": name, "text": self._text(text), "level": level, "value": value})
        return means

    def _score(self, given: ScoreRecord) -> dict[str, Any]:
        score = given.score
        origin = (score.by and f"by {score.by}", "given later" if given.is_late else None)
        return {
            "text": self._text(score.words),
            "level": self._scales.level(score),
            "origin": self._text(", ".join(filter(None, origin))),
            "explanation": self._text(score.explanation),
        }

    def _why_none(self, row: Row, span: SavedSpan) -> str:
        """In words, why the span has no content."""
        if span.provenance != "session":
            return reasons.why_a_trace_has_none(row)
        given = [switch for switch in ("content", "tool_content") if getattr(self._view, switch)]
        has_both = len(given) == 2
        needed = frozenset[str]() if has_both else self._view.in_files.get(row.span_id)
        return reasons.why_a_session_shows_none(needed, given)

    def _span(self, row: Row, span: SavedSpan, said: list[list[Line]]) -> dict[str, Any]:
        absences = reasons.what_was_left_out(span)
        if not (absences or any(said)) and row.kind in _WITH_CONTENT:
            absences = [self._why_none(row, span)]
        fields = {
            "name": self._text(row.name),
            "kind": row.kind,
            "id": row.span_id,
            "depth": row.depth,
            "startMs": row.start_ns / 1e6,
            "durationMs": row.duration_ns / 1e6,
            "estimated": row.estimated,
            "outcome": self._text(row.outcome),
            "reason": self._text(reasons.why_it_ended_so(row, span)),
            "usage": row.usage,
            "partialTokens": not row.usage_complete,
            "partialCost": not row.cost_complete,
            "estimatedCost": row.cost_estimated,
            "labels": self._labels(row.labels or {}),
            "scores": list(map(self._score, row.scores)),
            "asked": self._pairs(said[0]),
            "answered": self._pairs(said[1]),
            "absences": list(map(self._text, absences)),
            "events": [
                [self._text(event.name), *self._facts(event.attributes)]
                for event in span.events
                if event.name != SCORE_EVENT
            ],
            "attributes": self._facts(
                span.attributes, conversation.SHOWN_KEYS if any(said) else ()
            ),
        }
        return {name: value for name, value in fields.items() if value or name in _ALWAYS}
