"""Arize Phoenix, which derives its own attributes from the conventions' and lacks a few."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from opentelemetry.util.re import parse_env_headers

from runspan.backends import showing
from runspan.backends.headlines import HeadlineDialect
from runspan.backends.server import Server, Verdict, first_variable, without_none
from runspan.events import kinds
from runspan.export.addresses import check_url, public
from runspan.export.signals import Signal
from runspan.otel import names as n
from runspan.otel.attributes import Attributes
from runspan.otel.profiles import Dialect, EndingSpan
from runspan.texts import encode


def dialect() -> Dialect:
    headline = (*showing.HEADLINE, "metadata", "tag.tags")
    return HeadlineDialect(headline, _adapt, counts_agents=False)


def _adapt(span: EndingSpan) -> Attributes:
    added = showing.openinference(span)
    if span.kind.generates:
        added |= showing.as_value("output", showing.answer(span)) | _readable_messages(span)
    if span.kind is kinds.REMAINDER:  # It counts the tokens of no other kind.
        added["openinference.span.kind"] = "LLM"
    if span.usage is not None and span.usage.cache_write:
        added[n.GEN_AI_USAGE_CACHE_CREATION_INPUT_TOKENS] = span.usage.cache_write
    if labels := showing.labels(span):
        added["metadata"] = encode(labels)
    return added | {"tag.tags": span.attributes.get(n.RUNSPAN_TAGS)}


def _readable_messages(span: EndingSpan) -> Attributes:
    """It drops an answer that has no finish reason, and all but one tool result of a message.

    Both repairs leave messages that the conventions allow.
    """
    repaired = {}
    asked, answers = showing.messages_in(span.input), showing.messages_in(span.output)
    separate = [each for message in asked for each in _one_result_each(message)]
    if len(separate) > len(asked):
        repaired[n.GEN_AI_INPUT_MESSAGES] = encode(separate)
    if any("finish_reason" not in message for message in answers):
        reason = span.attributes.get(n.GEN_AI_RESPONSE_FINISH_REASONS, ("",))[0]
        finished = [{"finish_reason": reason, **message} for message in answers]
        repaired[n.GEN_AI_OUTPUT_MESSAGES] = encode(finished)
    return repaired


def _one_result_each(message: dict[str, Any]) -> Iterator[dict[str, Any]]:
    parts = message["parts"]
    results = [part for part in parts if part["type"] == "tool_call_response"]
    if not results or len(parts) == 1:
        yield message
        return
    for result in results:
        yield message | {"role": "tool", "parts": [result]}
    if len(results) < len(parts):
        yield message | {"parts": [part for part in parts if part["type"] != "tool_call_response"]}


class Phoenix(Server):
    name = "phoenix"
    default_endpoint = "http://localhost:6006"
    endpoint_variables = ("PHOENIX_COLLECTOR_ENDPOINT", "PHOENIX_ENDPOINT")
    scores_per_request = 200

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.endpoint and (api_url := first_variable("PHOENIX_ENDPOINT")):
            check_url(api_url)
            self.api_url = api_url.rstrip("/")
        grpc_port = first_variable("PHOENIX_GRPC_PORT") or "4317"
        if str(urlsplit(self.url).port) == grpc_port:
            self.url = self.api_url
        if str(urlsplit(self.url).port) == grpc_port:
            raise ValueError(
                f"{public(self.url)} is Phoenix's gRPC port, which takes no scores; give its HTTP "
                "port, 6006 by default, as endpoint= or PHOENIX_ENDPOINT"
            )

    def own_headers(self) -> dict[str, str]:
        key = first_variable("PHOENIX_API_KEY")
        listed = parse_env_headers(first_variable("PHOENIX_CLIENT_HEADERS") or "", liberal=True)
        return {**({"authorization": f"Bearer {key}"} if key else {}), **listed}

    def resource(self, signal: Signal, given: Mapping[str, Any]) -> dict[str, str]:
        named = self.service_name or first_variable("PHOENIX_PROJECT", "PHOENIX_PROJECT_NAME")
        project = named or given.get("openinference.project.name") or given["service.name"]
        return {"openinference.project.name": project}

    def post(self, verdicts: Sequence[Verdict]) -> None:
        """Only with `sync` does it say that it lacks a span."""
        body = {"data": list(map(_annotation, verdicts))}
        self.check(self.request("POST", "/v1/span_annotations?sync=true", json=body))


def _annotation(verdict: Verdict) -> dict[str, Any]:
    result = {"score": verdict.value, "label": verdict.label, "explanation": verdict.explanation}
    return {
        "span_id": verdict.span_id,
        "name": verdict.name,
        "annotator_kind": verdict.judge,
        "identifier": verdict.id,
        "result": without_none(result),
    }


SERVER = Phoenix
