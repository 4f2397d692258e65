"""AgentCore's Evaluate API, as an evaluator."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from opentelemetry.sdk.trace import ReadableSpan

from runspan._core import arguments
from runspan._core.faults import logger
from runspan._core.privacy.gate import as_hash
from runspan._core.privacy.policy import Privacy
from runspan._core.spans import ids_of
from runspan._read.evaluators.agentcore_spans import is_tool_call
from runspan._read.evaluators.judgements import Judgement, as_given_to
from runspan._read.evaluators.round_trip import session_of
from runspan._read.evaluators.span_documents import documents
from runspan._read.traces.run import Run
from runspan._read.traces.session import Session
from runspan._send.sinks import aws

MAX_SPANS = 20_000
_IDS_PER_CALL = 10  # A call returns its last ten results, and drops the rest.
_LEVELS = {"SESSION": "session", "TRACE": "trace", "TOOL_CALL": "tool"}


class AgentCore:
    """One of AgentCore's evaluators, such as "Builtin.Helpfulness", for `evaluate` or as a judge.

    Each trace or tool call is named as a target, ten to a call. With no `level`, the service is
    asked once for the evaluator's own, which needs `bedrock-agentcore:GetEvaluator`. An evaluator
    of sessions needs whole sessions, as `evaluators.sessions` gives them.
    """

    _sends_spans = True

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
        self._id, self._timeout_s = evaluator_id, timeout_s
        self.__name__ = evaluator_id
        self._level: str | None = level
        self._client = client or aws.client("bedrock-agentcore", region, endpoint_url, timeout_s)

    def __call__(self, given: Sequence[ReadableSpan] | Session) -> list[Judgement]:
        # Content stays out, unless a `Telemetry`'s policy has been applied already.
        given = as_given_to(self, given, Privacy())
        spans = [span for run in given for span in run] if isinstance(given, Session) else given
        if not 0 < len(spans) <= MAX_SPANS:
            raise ValueError(f"AgentCore takes 1 to {MAX_SPANS} spans, not {len(spans)}")
        if len(sessions := {as_hash(each) for each in map(session_of, spans) if each}) > 1:
            raise ValueError(f"the spans are of {len(sessions)} sessions; use collect(session=)")
        self._level = self._level or self._look_up_level()
        if self._level == "session" and isinstance(given, Run) and given.session:
            raise ValueError(
                "it judges whole sessions, and was given one run of a session; "
                "use evaluators.sessions, or --per session"
            )
        body = {"evaluatorId": self._id, "evaluationInput": {"sessionSpans": documents(spans)}}
        replies = [aws.call(self._client.evaluate, **body, **t) for t in self._targets(spans)]
        return [
            self._judgement(result) for reply in replies for result in reply["evaluationResults"]
        ]

    def _look_up_level(self) -> str:
        """Asks AgentCore's control plane whether the evaluator judges sessions or less.

        With an `endpoint_url` of the user's, the control plane is taken to be at that address too.
        """
        region, given = self._client.meta.region_name, self._client.meta.endpoint_url
        own_address = None if given == aws.address("bedrock-agentcore", region) else given
        try:
            control = aws.client("bedrock-agentcore-control", region, own_address, self._timeout_s)
            return _LEVELS[aws.call(control.get_evaluator, evaluatorId=self._id)["level"]]
        except (aws.AwsError, KeyError, ValueError) as error:
            logger.warning(
                "the level of evaluator %r is unknown (%s), so results beyond the last ten may be "
                "missing; give level=",
                self._id,
                error,
            )
            return "unknown"

    def _targets(self, spans: Sequence[ReadableSpan]) -> Iterator[dict[str, Any]]:
        """The `evaluationTarget` of each call, with at most ten traces or tool calls."""
        if self._level == "trace":
            key, ids = "traceIds", list({f"{ids_of(span)[0]:032x}": None for span in spans})
        elif self._level == "tool":
            tools = filter(is_tool_call, spans)
            key, ids = "spanIds", [f"{ids_of(span)[1]:016x}" for span in tools]
        else:
            yield {}
            return
        for start in range(0, len(ids), _IDS_PER_CALL):
            yield {"evaluationTarget": {key: ids[start : start + _IDS_PER_CALL]}}

    def _judgement(self, result: dict[str, Any]) -> Judgement:
        about = result.get("context", {}).get("spanContext", {})
        failure = [result[key] for key in ("errorCode", "errorMessage") if result.get(key)]
        name = result.get("evaluatorName") or self._id
        dimension = result.get("evaluationDimensionName")
        return Judgement(
            name=f"{name}.{dimension}" if dimension else name,
            value=result.get("value"),
            label=result.get("label"),
            explanation=result.get("explanation"),
            span_id=about.get("spanId"),
            trace_id=about.get("traceId"),
            error=": ".join(failure) or None,
        )
