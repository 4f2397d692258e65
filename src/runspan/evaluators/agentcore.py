"""AgentCore's Evaluate API, as an evaluator."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec
from opentelemetry.sdk.trace import ReadableSpan

from runspan import arguments
from runspan.evaluators.round_trip import Judgement, session_of
from runspan.otel import names as n
from runspan.sinks import aws
from runspan.traces.spans import attributes_of, ids_of

MAX_SPANS = 20_000
_IDS_PER_CALL = 10


def documents(spans: Sequence[ReadableSpan]) -> list[dict[str, Any]]:
    """The spans in the shape of `evaluationInput.sessionSpans`."""
    return [_document(span) for span in spans]


def _plain(attributes: Any) -> Any:
    """botocore refuses tuples."""
    return msgspec.json.decode(msgspec.json.encode(dict(attributes), enc_hook=dict))


def _document(span: ReadableSpan) -> dict[str, Any]:
    (trace_id, span_id), scope = ids_of(span), span.instrumentation_scope
    start, end = span.start_time or 0, span.end_time or 0
    return {
        "resource": {"attributes": _plain(span.resource.attributes)},
        "scope": {"name": scope.name if scope else "", "version": (scope and scope.version) or ""},
        "traceId": f"{trace_id:032x}",
        "spanId": f"{span_id:016x}",
        **({"parentSpanId": f"{span.parent.span_id:016x}"} if span.parent else {}),
        "flags": 1,
        "name": span.name,
        "kind": span.kind.name,
        "startTimeUnixNano": start,
        "endTimeUnixNano": end,
        "durationNano": end - start,
        "attributes": _plain(attributes_of(span)),
        "status": {"code": span.status.status_code.name},
    }


class AgentCore:
    """One of AgentCore's evaluators, such as "Builtin.Helpfulness", for `evaluate`.

    With `level`, each trace or tool call is named as a target, ten to a call. Without it, the
    service picks the targets.
    """

    def __init__(
        self,
        evaluator_id: str,
        *,
        level: Literal["session", "trace", "tool"] | None = None,
        region: str | None = None,
        endpoint_url: str | None = None,
        timeout_s: float = 120.0,
        client: Any = None,
    ) -> None:
        arguments.one_of("level", level, ("session", "trace", "tool", None))
        arguments.positive("timeout_s", timeout_s)
        self._id, self._level = evaluator_id, level
        self._client = client or aws.client("bedrock-agentcore", region, endpoint_url, timeout_s)

    def __call__(self, spans: Sequence[ReadableSpan]) -> list[Judgement]:
        if not 0 < len(spans) <= MAX_SPANS:
            raise ValueError(f"AgentCore takes 1 to {MAX_SPANS} spans, not {len(spans)}")
        if len(sessions := set(filter(None, map(session_of, spans)))) > 1:
            raise ValueError(f"the spans are of {len(sessions)} sessions; use collect(session=)")
        given = {"evaluatorId": self._id, "evaluationInput": {"sessionSpans": documents(spans)}}
        replies = [aws.call(self._client.evaluate, **given, **t) for t in self._targets(spans)]
        return [
            self._judgement(result) for reply in replies for result in reply["evaluationResults"]
        ]

    def _targets(self, spans: Sequence[ReadableSpan]) -> Iterator[dict[str, Any]]:
        if self._level == "trace":
            key, ids = "traceIds", list({f"{ids_of(span)[0]:032x}": None for span in spans})
        elif self._level == "tool":
            tools = [
                s for s in spans if attributes_of(s).get(n.GEN_AI_OPERATION_NAME) == "execute_tool"
            ]
            key, ids = "spanIds", [f"{ids_of(span)[1]:016x}" for span in tools]
        else:
            yield {}
            return
        for start in range(0, len(ids), _IDS_PER_CALL):
            yield {"evaluationTarget": {key: ids[start : start + _IDS_PER_CALL]}}

    def _judgement(self, result: dict[str, Any]) -> Judgement:
        about = result.get("context", {}).get("spanContext", {})
        failure = [result[key] for key in ("errorCode", "errorMessage") if result.get(key)]
        return Judgement(
            result.get("evaluatorName") or self._id,
            result.get("value"),
            result.get("label"),
            result.get("explanation"),
            about.get("spanId"),
            about.get("traceId"),
            error=": ".join(failure) or None,
        )
