"""One page that shows whole traces. It holds all that it needs, and makes no request."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2
import msgspec
from opentelemetry.sdk.trace import ReadableSpan

from runspan.otel import names as n
from runspan.otel.spans import SCORE_EVENT
from runspan.texts import as_text
from runspan.traces import conversation, summary
from runspan.traces.conversation import Line
from runspan.traces.rows import LATE_SCORE, Row, with_spans
from runspan.traces.spans import attributes_of, ids_of, thawed

_ALWAYS = ("name", "depth", "startMs", "durationMs")


def render(rows: list[Row], spans: Sequence[ReadableSpan], title: str) -> str:
    """`spans` are those that the rows were made of."""
    folder = resources.files(__name__)
    template, style, script = (
        folder.joinpath(f"page.{ending}").read_text(encoding="utf-8")
        for ending in ("html", "css", "js")
    )
    return (
        jinja2.Environment(autoescape=True)
        .from_string(template)
        .render(
            title=title,
            style=style,
            script=script,
            style_hash=_hash(style),
            script_hash=_hash(script),
            data=_data(rows, spans),
        )
    )


def _hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _data(rows: list[Row], spans: Sequence[ReadableSpan]) -> Any:
    """Each chat repeats the conversation so far, so lines are kept once and given by number."""
    numbers: dict[Line, int] = {}
    explained = _explanations(spans)

    def numbered(lines: list[Line]) -> list[int]:
        return [numbers.setdefault(line, len(numbers)) for line in lines]

    shown = []
    for row, span in with_spans(rows, spans):
        fields = {
            "name": row.name,
            "kind": row.kind,
            "trace": row.trace_id,
            "id": row.span_id,
            "depth": row.depth,
            "startMs": row.start_ns / 1e6,
            "durationMs": row.duration_ns / 1e6,
            "estimated": row.estimated,
            "outcome": row.outcome,
            "error": ": ".join(filter(None, (row.error_type, row.error_message))),
            "usage": row.usage,
            "partialTokens": not row.usage_complete,
            "partialCost": not row.cost_complete,
            "estimatedCost": row.cost_estimated,
            "scores": row.scores,
            "explanations": explained.get(ids_of(span)),
            "asked": numbered(conversation.asked(span)),
            "answered": numbered(conversation.answered(span)),
            "events": [[e.name, _facts(e)] for e in span.events if e.name != SCORE_EVENT],
            "attributes": _facts(span),
        }
        shown.append({name: value for name, value in fields.items() if value or name in _ALWAYS})
    return msgspec.to_builtins(
        {"spans": shown, "lines": list(numbers), "summary": summary.of(rows)}
    )


def _facts(holder: Any) -> dict[str, str]:
    return {
        key: as_text(thawed(value))
        for key, value in attributes_of(holder).items()
        if key not in conversation.CONTENT_KEYS
    }


def _explanations(spans: Sequence[ReadableSpan]) -> dict[tuple[int, int], list[str]]:
    """By the span that the score judges."""
    found: dict[tuple[int, int], list[str]] = {}
    for span in spans:
        judged = ids_of(span)
        if span.parent and attributes_of(span).get(n.RUNSPAN_SCOPE) == LATE_SCORE:
            judged = span.parent.trace_id, span.parent.span_id
        for score in map(attributes_of, span.events):
            if said := score.get(n.GEN_AI_EVALUATION_EXPLANATION):
                found.setdefault(judged, []).append(
                    f"{score.get(n.GEN_AI_EVALUATION_NAME)}: {said}"
                )
    return found
