"""Reads from a span whether its trace is wanted."""

from __future__ import annotations

from hashlib import blake2b
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan

from runspan._core.conventions import names as n
from runspan._core.conventions.attributes import SCORE_EVENT
from runspan._core.keep import Keep
from runspan._core.privacy.gate import as_hash
from runspan._core.spans import Attributes


def matters(keep: Keep, span: ReadableSpan, attributes: Attributes) -> bool:
    """Whether one of runspan's ended spans is a reason to keep its trace, whatever the draw."""
    outcome = attributes.get(n.RUNSPAN_OUTCOME)
    if outcome != "done" and (outcome == "failed" or n.RUNSPAN_RUN_ID in attributes):
        return True
    seconds = ((span.end_time or 0) - (span.start_time or 0)) / 1e9
    if keep.slower_than_s is not None and seconds > keep.slower_than_s:
        return True
    cost = attributes.get(n.RUNSPAN_USAGE_COST, 0)
    if keep.costlier_than is not None and cost > keep.costlier_than:
        return True
    return any(event.name == "runspan.resume" for event in span.events)


def is_in_sample(keep: Keep, key: str) -> bool:
    """Whether a session, raw or hashed, or a trace's id is in the share that is kept.

    The answer depends on nothing else, so every process agrees on it.
    """
    digest = blake2b(as_hash(key).encode(), digest_size=8, person=b"runspan.keep").digest()
    return int.from_bytes(digest, "big") < keep.share * 2**64


def session_in(attributes: Attributes) -> str | None:
    session = attributes.get(n.GEN_AI_CONVERSATION_ID) or attributes.get(n.SESSION_ID)
    return str(session) if session else None


def passes(value: Any, threshold: Any) -> bool | None:
    """Whether a score meets its threshold, or None if it has none."""
    return None if value is None or threshold is None else bool(value >= threshold)


def scores_on(span: ReadableSpan) -> list[bool | None]:
    """For each score on the span, what `passes` says."""
    scores = (event.attributes or {} for event in span.events if event.name == SCORE_EVENT)
    return [
        passes(score.get(n.GEN_AI_EVALUATION_SCORE_VALUE), score.get(n.RUNSPAN_EVAL_THRESHOLD))
        for score in scores
    ]
