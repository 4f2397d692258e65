"""Metrics for every run, sampled or not. They never carry ids, task names or identity."""

from __future__ import annotations

from typing import Any

from runspan._version import __version__
from runspan.events import Dispatch, Tool, Usage
from runspan.faults import Reporter
from runspan.otel import attributes
from runspan.otel import names as n
from runspan.otel.attributes import Attributes
from runspan.otel.profiles import SCHEMA_URL
from runspan.runs import Node

_INFERENCE = "gen_ai.client.inference"
_COUNTERS = {
    "input": f"{_INFERENCE}.usage.input_tokens",
    "output": f"{_INFERENCE}.usage.output_tokens",
    "cache_read": f"{_INFERENCE}.usage.cache_read.input_tokens",
    "cache_write": f"{_INFERENCE}.usage.cache_write.input_tokens",
    "reasoning": f"{_INFERENCE}.usage.reasoning.output_tokens",
}
_OLDER = {
    f"{_INFERENCE}.duration": "gen_ai.client.operation.duration",
    "gen_ai.client.embeddings.duration": "gen_ai.client.operation.duration",
    f"{_INFERENCE}.time_to_first_chunk": "gen_ai.client.operation.time_to_first_chunk",
    f"{_INFERENCE}.time_per_output_chunk": "gen_ai.client.operation.time_per_output_chunk",
}
_MODEL = {
    "provider": n.GEN_AI_PROVIDER_NAME,
    "model": n.GEN_AI_REQUEST_MODEL,
    "response_model": n.GEN_AI_RESPONSE_MODEL,
    "server_address": n.SERVER_ADDRESS,
    "server_port": n.SERVER_PORT,
}


class Metrics:
    def __init__(self, provider: Any, scope_name: str, older_names: bool, report: Reporter) -> None:
        from opentelemetry import metrics

        self.provider = provider
        self._meter = metrics.get_meter(scope_name, __version__, provider, SCHEMA_URL)
        self._instruments: dict[str, Any] = {}
        self._older_names = older_names
        self._report = report

    @property
    def wanted(self) -> bool:
        """False while the meter is the API's placeholder for a global provider not yet set."""
        return getattr(self._meter, "_real_meter", True) is not None

    def record(self, name: str, value: float, labels: Attributes | None = None) -> None:
        try:
            if name not in self._instruments:
                self._instruments[name] = self._create(name)
            self._instruments[name](value, labels)
        except Exception as error:
            self._report.crashed("recording a metric", error)
        if self._older_names and name in _OLDER and labels:
            self.record(_OLDER[name], value, labels | attributes.older(labels))

    def _create(self, name: str) -> Any:
        unit, description, buckets = n.METRICS[name]
        if buckets is None:
            return self._meter.create_counter(name, unit, description).add
        return self._meter.create_histogram(
            name, unit, description, explicit_bucket_boundaries_advisory=buckets
        ).record

    def chunk(self, node: Node, seconds: float) -> None:
        self.record(f"{_INFERENCE}.time_per_output_chunk", seconds, _model_labels(node))

    def ended(self, node: Node, seconds: float) -> None:
        kind, recorded = node.kind, node.recorded
        outcome = {n.RUNSPAN_OUTCOME: recorded["outcome"]}
        error = {n.ERROR_TYPE: recorded["error_type"]} if "error_type" in recorded else {}
        if kind in ("workflow", "task", "dispatch"):
            self.record(f"runspan.{kind}.executions", 1, outcome)
        if kind in ("task", "attempt") and recorded["outcome"] != "skipped":
            self.record(f"runspan.{kind}.duration", seconds, outcome)
        elif kind == "operation":
            named = {n.RUNSPAN_OPERATION_NAME: node.name or kind}
            self.record("runspan.operation.duration", seconds, outcome | named)
        elif kind == "retrieval":
            self.record("gen_ai.retrieval.duration", seconds, _operation(node) | error)
        elif isinstance(node.payload, Tool):
            labels = {n.GEN_AI_TOOL_NAME: node.name or "unknown", **error}
            labels |= attributes.known(node.payload, {"type": n.GEN_AI_TOOL_TYPE})
            if node.agent and node.agent.name:
                labels[n.GEN_AI_AGENT_NAME] = node.agent.name
            self.record("gen_ai.execute_tool.duration", seconds, labels)
        elif kind in ("workflow", "dispatch"):
            self._agent(node, seconds, error)
        elif kind in ("chat", "embeddings"):
            self._model_call(node, seconds, error)
        if kind != "embeddings" and (total := recorded.get("total")):
            self._tokens(node, total)

    def _agent(self, node: Node, seconds: float, error: Attributes) -> None:
        labels = _operation(node) | attributes.known(node, {"name": n.GEN_AI_AGENT_NAME})
        if isinstance(node.payload, Dispatch):
            tally = node.tally
            # Tokens with no model call beneath mean that the calls are unknown, not none.
            if tally.model_calls or "usage" not in node.recorded:
                self.record("gen_ai.invoke_agent.inference_calls", tally.model_calls, labels)
            self.record("gen_ai.invoke_agent.tool_calls", tally.tool_calls, labels)
            labels = labels | attributes.known(node.payload, {"model": n.GEN_AI_REQUEST_MODEL})
        elif self._older_names:
            named = attributes.known(node, {"name": n.GEN_AI_WORKFLOW_NAME})
            self.record("gen_ai.invoke_workflow.duration", seconds, named | error)
        self.record("gen_ai.invoke_agent.duration", seconds, labels | error)

    def _model_call(self, node: Node, seconds: float, error: Attributes) -> None:
        prefix = _INFERENCE if node.kind == "chat" else "gen_ai.client.embeddings"
        labels = _model_labels(node)
        self.record(f"{prefix}.duration", seconds, labels | error)
        if (waited := node.recorded.get("time_to_first_chunk")) is not None:
            self.record(f"{_INFERENCE}.time_to_first_chunk", waited, labels)
        for side in ("input", "output") if node.kind == "chat" else ("input",):
            count = getattr(node.recorded.get("total"), side, None)
            if count is not None and not node.claims:
                self.record(f"{prefix}.operation.{side}_tokens", count, labels | error)
                if self._older_names:
                    typed = labels | attributes.older(labels) | {n.GEN_AI_TOKEN_TYPE: side}
                    self.record("gen_ai.client.token.usage", count, typed)

    def _tokens(self, node: Node, total: Usage) -> None:
        """Counts what the scopes beneath have not counted already."""
        labels = _model_labels(node) | {n.GEN_AI_TOKEN_MODALITY: "unknown"}
        for field, name in _COUNTERS.items():
            count = (getattr(total, field) or 0) - (getattr(node.below, field, None) or 0)
            if count > 0:
                self.record(name, count, labels)


def _operation(node: Node) -> Attributes:
    operation = attributes.SHAPES[node.kind].fixed.get(n.GEN_AI_OPERATION_NAME, "invoke_agent")
    return {n.GEN_AI_OPERATION_NAME: operation}


def _model_labels(node: Node) -> Attributes:
    labels = _operation(node) | {n.GEN_AI_PROVIDER_NAME: "unknown"}
    for field, key in _MODEL.items():
        if value := node.recorded.get(field) or getattr(node.payload, field, None):
            labels[key] = value
    return labels
