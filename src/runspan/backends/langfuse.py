"""Langfuse, which filters span by span, and counts every token name that it does not know."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from functools import partial
from typing import Any

from runspan.backends import showing
from runspan.backends.headlines import HeadlineDialect
from runspan.backends.server import Server, Verdict, basic, first_variable, without_none
from runspan.events import Usage, kinds
from runspan.export.signals import Signal
from runspan.otel import foreign
from runspan.otel import names as n
from runspan.otel.attributes import Attributes
from runspan.otel.profiles import Dialect, EndingSpan
from runspan.outbox.items import Unavailable
from runspan.texts import as_text, encode

_ENVIRONMENT = "LANGFUSE_TRACING_ENVIRONMENT"
_RESOURCE_ENVIRONMENT = (
    "langfuse.environment",
    "deployment.environment.name",
    "deployment.environment",
)
_SCORES = "/api/public/scores"
_KEYS = ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY")
_TYPES = {
    kinds.CHAT: "generation",
    kinds.DISPATCH: "agent",
    kinds.EMBEDDINGS: "embedding",
    kinds.OPERATION: "span",
    kinds.REMAINDER: "generation",
    kinds.RETRIEVAL: "retriever",
    kinds.TOOL: "tool",
}
_HEADLINE = (
    "langfuse.observation.input",
    "langfuse.observation.output",
    "langfuse.trace.",
    "langfuse.environment",
    "langfuse.release",
    "user.id",
    n.SESSION_ID,
)


def dialect() -> Dialect:
    deployment = {
        "langfuse.environment": first_variable(_ENVIRONMENT),
        "langfuse.release": first_variable("LANGFUSE_RELEASE"),
    }
    return HeadlineDialect(_HEADLINE, partial(_adapt, deployment), counts_agents=False)


def _adapt(deployment: Attributes, span: EndingSpan) -> Attributes:
    added = deployment | {
        "langfuse.observation.type": _TYPES.get(span.kind, "chain"),
        "langfuse.trace.tags": span.attributes.get(n.RUNSPAN_TAGS),
        "user.id": span.place.identity.principal,
        n.SESSION_ID: span.place.identity.conversation_id,
    }
    if span.kind.generates:
        added |= _of_a_chat(span)
    else:
        for side, shown in (("input", showing.question(span)), ("output", showing.answer(span))):
            added[f"langfuse.observation.{side}"] = shown and shown.text
    if (usage := span.usage) is not None:
        added["langfuse.observation.usage_details"] = encode(
            _disjoint_counts(usage, span.attributes)
        )
        if usage.cost is not None:
            added["langfuse.observation.cost_details"] = encode({"total": usage.cost})
    for key, value in showing.labels(span).items():
        added[f"langfuse.trace.metadata.{key}"] = as_text(value)
    return added


def _of_a_chat(span: EndingSpan) -> Attributes:
    """It reads a chat's messages as they are, unless a key starts with `gen_ai.prompt`."""
    given, added = span.attributes, {}
    version = str(given.get(n.GEN_AI_PROMPT_VERSION, ""))
    if n.GEN_AI_PROMPT_NAME in given or version:
        added = {
            "input": given.get(n.GEN_AI_INPUT_MESSAGES),
            "output": given.get(n.GEN_AI_OUTPUT_MESSAGES),
            "prompt.name": given.get(n.GEN_AI_PROMPT_NAME),
            "prompt.version": int(version) if version.isdecimal() and len(version) < 16 else None,
        }
        if span.system and (instructions := span.system.value):
            asked = showing.messages_in(span.input)
            added["input"] = encode([{"role": "system", "parts": instructions}, *asked])
    if (waited_s := given.get(n.GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK)) is not None:
        added["completion_start_time"] = encode(_moment(span.start_ns + int(waited_s * 1e9)))
    return {f"langfuse.observation.{name}": value for name, value in added.items()}


def _disjoint_counts(usage: Usage, given: Mapping[str, Any]) -> dict[str, int]:
    """A count is free unless the model has a price of that name. Claude's thinking has none."""

    def less(whole: int | None, *parts: int | None) -> int | None:
        return whole and max(whole - sum(filter(None, parts)), 0)

    model = foreign.text(given, n.GEN_AI_RESPONSE_MODEL, n.GEN_AI_REQUEST_MODEL) or "claude"
    reasoning = None if "claude" in model.lower() else usage.reasoning
    counts = {
        "input": less(usage.input, usage.cache_read, usage.cache_write),
        "input_cached_tokens": usage.cache_read or None,
        "input_cache_creation": less(usage.cache_write, usage.cache_write_1h) or None,
        "input_cache_creation_1h": usage.cache_write_1h or None,
        "output": less(usage.output, reasoning),
        "output_reasoning_tokens": reasoning or None,
    }
    return without_none(counts)


def _moment(time_ns: int) -> str:
    return datetime.fromtimestamp(time_ns / 1e9, timezone.utc).isoformat()


class Langfuse(Server):
    name = "langfuse"
    default_endpoint = "https://cloud.langfuse.com"
    endpoint_variables = ("LANGFUSE_BASE_URL", "LANGFUSE_HOST")
    traces_path = "/api/public/otel/v1/traces"
    scores_per_request = 100
    wants_prices = True  # Its own table is told of no tier and no modality.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.url = self.api_url = self.url.removesuffix("/api/public/otel")
        self._environment = first_variable(_ENVIRONMENT)

    def resource(self, signal: Signal, given: Mapping[str, Any]) -> dict[str, str]:
        """A score must be in the environment of its span."""
        self._environment = self._environment or foreign.text(given, *_RESOURCE_ENVIRONMENT)
        return {}

    def is_switched_off(self) -> bool:
        is_disabled = (first_variable("LANGFUSE_TRACING_ENABLED") or "").lower() == "false"
        return is_disabled or super().is_switched_off()

    def own_headers(self) -> dict[str, str]:
        headers = {"x-langfuse-ingestion-version": "4"}  # Without it, spans take minutes to show.
        public, secret = map(first_variable, _KEYS)
        if public and secret:
            headers["authorization"] = basic(public, secret)
        elif not ("authorization" in map(str.lower, self.headers or ()) or self.is_switched_off()):
            missing = " and ".join(name for name in _KEYS if not first_variable(name))
            raise ValueError(f"langfuse needs its project's keys: set {missing}")
        return headers

    def secrets(self) -> list[str]:
        return [first_variable(name) or "" for name in _KEYS]

    def post(self, verdicts: Sequence[Verdict]) -> int:
        """An older server refuses a list, and is given one score at a time from then on."""
        scores = list(map(self._score, verdicts))
        response = self.request("POST", _SCORES, json=scores if len(scores) > 1 else scores[0])
        if len(scores) > 1 and response.status_code == 400:
            self.scores_per_request = 1
            raise Unavailable("it takes one score at a time")
        self.check(response)
        return response.json()["rejected"] if response.status_code == 207 else 0

    def _score(self, verdict: Verdict) -> dict[str, Any]:
        is_number = verdict.value is not None
        score = {
            "id": verdict.id,
            "timestamp": _moment(verdict.time_ns),
            "traceId": verdict.trace_id,
            "observationId": verdict.span_id,
            "name": verdict.name,
            "value": verdict.value if is_number else verdict.label,
            "dataType": "NUMERIC" if is_number else "CATEGORICAL",
            "comment": verdict.explanation,
            "metadata": {"label": verdict.label} if is_number and verdict.label else None,
            "environment": self._environment,
        }
        return without_none(score)


SERVER = Langfuse
