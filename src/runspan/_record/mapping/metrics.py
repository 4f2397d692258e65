"""Metrics for every run, sampled or not. They have no id or identity that was not asked for."""

from __future__ import annotations

from typing import Any

from runspan._core.conventions import attributes
from runspan._core.conventions import names as n
from runspan._core.conventions.attributes import Attributes
from runspan._core.conventions.profiles import SCHEMA_URL
from runspan._core.events import Dispatch, Ended, Result, Score, Started, Tool, Usage, kinds
from runspan._core.events.kinds import Kind
from runspan._core.events.place import Counts, Place
from runspan._core.events.usage import excess
from runspan._core.faults import Reporter
from runspan._record.mapping.metric_labels import MetricLabels
from runspan._version import __version__

_INFERENCE = "gen_ai.client.inference"
_EMBEDDINGS = "gen_ai.client.embeddings"
# Each count of a `Usage` with its counter, and the unit that has its part of one modality.
_BY_MODALITY = {
    "input": (f"{_INFERENCE}.usage.input_tokens", "input_{}_tokens"),
    "output": (f"{_INFERENCE}.usage.output_tokens", "output_{}_tokens"),
    "cache_read": (f"{_INFERENCE}.usage.cache_read.input_tokens", "cache_{}_read_tokens"),
    "cache_write": (f"{_INFERENCE}.usage.cache_write.input_tokens", "cache_{}_write_tokens"),
}
_MODALITIES = ("text", "image", "audio")  # The conventions have no others.
_REASONING = f"{_INFERENCE}.usage.reasoning.output_tokens"
_OLDER = {
    f"{_INFERENCE}.duration": "gen_ai.client.operation.duration",
    f"{_EMBEDDINGS}.duration": "gen_ai.client.operation.duration",
    f"{_INFERENCE}.time_to_first_chunk": "gen_ai.client.operation.time_to_first_chunk",
    f"{_INFERENCE}.time_per_output_chunk": "gen_ai.client.operation.time_per_output_chunk",
}
_MODEL = attributes.MODEL | {"response_model": n.GEN_AI_RESPONSE_MODEL}


class Metrics:
    """Records the metrics of scopes and scores on one meter.

    `wanted` is False while there is no real meter provider, so that callers can skip the work.
    """

    def __init__(
        self,
        provider: Any,
        scope_name: str,
        *,
        older_names: bool,
        labels: MetricLabels,
        report: Reporter,
    ) -> None:
        from opentelemetry import metrics

        self._global_provider = metrics.get_meter_provider
        self._meter = metrics.get_meter(scope_name, __version__, provider, SCHEMA_URL)
        self._instruments: dict[str, Any] = {}
        self._older_names = older_names
        self._labels = labels
        self._report = report
        self.wanted = provider is not None
        self.look_for_provider()

    def look_for_provider(self) -> None:
        """Sets `wanted` if a global provider has been set since the last look."""
        if not self.wanted:
            home = type(self._global_provider()).__module__
            self.wanted = not home.startswith("opentelemetry.metrics")

    def record(self, name: str, value: float, labels: Attributes | None = None) -> None:
        """Records a value on the counter or the histogram called `name`."""
        try:
            if name not in self._instruments:
                self._instruments[name] = self._create(name)
            self._instruments[name](value, labels)
        except Exception as error:
            self._report.crashed("recording a metric", error)
        if self._older_names and name in _OLDER and labels:
            self.record(_OLDER[name], value, labels | attributes.older(labels))

    def count(self, name: str, labels: Attributes) -> None:
        """Adds 1 to a counter, if anything listens."""
        if self.wanted:
            self.record(name, 1, labels)

    def _create(self, name: str) -> Any:
        unit, description, buckets = n.METRICS[name]
        if buckets is None:
            return self._meter.create_counter(name, unit, description).add
        return self._meter.create_histogram(
            name, unit, description, explicit_bucket_boundaries_advisory=buckets
        ).record

    def chunks(self, gaps_s: list[float], labels: Attributes) -> None:
        """Records the times between a stream's chunks, all at once if the instrument takes that."""
        name = f"{_INFERENCE}.time_per_output_chunk"
        self.record(name, gaps_s[0], labels)
        instrument: Any = getattr(self._instruments.get(name), "__self__", None)
        if hasattr(instrument, "record_all") and not self._older_names:
            instrument.record_all(gaps_s[1:], labels)
        else:
            for seconds in gaps_s[1:]:
                self.record(name, seconds, labels)

    def ended(
        self, kind: Kind, place: Place, started: Started, ended: Ended, counts: Counts
    ) -> None:
        """Records all the metrics of a scope that has ended."""
        result, seconds = ended.payload, (ended.duration_ns or 0) / 1e9
        error = {} if result.error_type is None else {n.ERROR_TYPE: result.error_type}
        if isinstance(started.payload, Tool):
            self._tool(place, started.payload, seconds, _ending(result))
        elif kind.model_call:
            self._model_call(kind, place, started, ended, counts, error)
        elif kind.content == "messages":
            self._agent(kind, place, started, ended, counts, _ending(result))
        elif kind.operation:
            self.record(f"gen_ai.{kind.operation}.duration", seconds, _operation(kind) | error)
        self._own_metrics(kind, place, result, seconds)
        if result.total is not None and result.total is not counts.beneath:
            self._spending(kind, place, started, result, excess(result.total, counts.beneath))

    def _own_metrics(self, kind: Kind, place: Place, result: Result, seconds: float) -> None:
        """Records runspan's own counts and durations for this kind of scope."""
        labels: Attributes = {n.RUNSPAN_OUTCOME: result.outcome}
        if kind.content == "messages":
            labels |= self._labels.of(place)
        if (executions := f"runspan.{kind.name}.executions") in n.METRICS:
            self.record(executions, 1, labels)
        if (duration := f"runspan.{kind.name}.duration") in n.METRICS:
            if kind is kinds.OPERATION:
                labels[n.RUNSPAN_OPERATION_NAME] = place.name or kind.name
            if result.outcome != "skipped":
                self.record(duration, seconds, labels)

    def _tool(self, place: Place, tool: Tool, seconds: float, error: Attributes) -> None:
        labels = {n.GEN_AI_TOOL_NAME: tool.name or "unknown", **error}
        if tool.type is not None:
            labels[n.GEN_AI_TOOL_TYPE] = tool.type
        if place.agent:
            labels[n.GEN_AI_AGENT_NAME] = place.agent
        self.record("gen_ai.execute_tool.duration", seconds, labels)

    def _agent(
        self,
        kind: Kind,
        place: Place,
        started: Started,
        ended: Ended,
        counts: Counts,
        error: Attributes,
    ) -> None:
        seconds = (ended.duration_ns or 0) / 1e9
        labels = _operation(kind) | attributes.known(place, {"name": n.GEN_AI_AGENT_NAME})
        if isinstance(started.payload, Dispatch):
            # Tokens with no model call beneath mean that the calls are unknown, not none.
            if counts.model_calls or ended.payload.usage is None:
                self.record("gen_ai.invoke_agent.inference_calls", counts.model_calls, labels)
            self.record("gen_ai.invoke_agent.tool_calls", counts.tool_calls, labels)
            labels = labels | attributes.known(started.payload, {"model": n.GEN_AI_REQUEST_MODEL})
        elif self._older_names:
            named = attributes.known(place, {"name": n.GEN_AI_WORKFLOW_NAME})
            self.record("gen_ai.invoke_workflow.duration", seconds, named | error)
        self.record(
            "gen_ai.invoke_agent.duration", seconds, labels | error | self._labels.of(place)
        )

    def _model_call(
        self,
        kind: Kind,
        place: Place,
        started: Started,
        ended: Ended,
        counts: Counts,
        error: Attributes,
    ) -> None:
        result, prefix = ended.payload, _INFERENCE if kind.generates else _EMBEDDINGS
        labels = model_labels(kind, started, result)
        self.record(f"{prefix}.duration", (ended.duration_ns or 0) / 1e9, labels | error)
        if result.time_to_first_chunk is not None:
            self.record(f"{_INFERENCE}.time_to_first_chunk", result.time_to_first_chunk, labels)
        if counts.beneath is not None:  # The model call beneath this one has been recorded.
            return
        labels = labels | self._labels.of(place)
        for side in ("input", "output") if kind.generates else ("input",):
            count = getattr(result.total, side, None)
            # The conventions' histograms cover every call, and take 0 for unknown.
            self.record(f"{prefix}.operation.{side}_tokens", count or 0, labels | error)
            if self._older_names and count is not None:
                typed = labels | attributes.older(labels) | {n.GEN_AI_TOKEN_TYPE: side}
                self.record("gen_ai.client.token.usage", count, typed)

    def _spending(
        self, kind: Kind, place: Place, started: Started, result: Result, own: Usage | None
    ) -> None:
        """Records tokens and cost. `own` is what the scopes beneath have not counted."""
        if own is None:
            return
        labels = model_labels(kind, started, result) | self._labels.of(place)
        if own.cost:
            source = {n.RUNSPAN_USAGE_COST_SOURCE: result.cost_source or "reported"}
            self.record("runspan.usage.cost", own.cost, labels | source)
        if kind.model_call and not kind.generates:
            return
        if own.reasoning:
            self.record(_REASONING, own.reasoning, labels)
        units = result.billing and result.billing.units
        for field, (name, unit) in _BY_MODALITY.items():
            rest = getattr(own, field) or 0
            for modality in _MODALITIES if units else ():
                if units and (count := min(units.get(unit.format(modality), 0), rest)):
                    self.record(name, count, labels | {n.GEN_AI_TOKEN_MODALITY: modality})
                    rest -= count
            if rest:
                self.record(name, rest, labels | {n.GEN_AI_TOKEN_MODALITY: "unknown"})

    def scored(self, place: Place, score: Score) -> None:
        """Records a score.

        A histogram takes no negative value, so what is below zero has a counter of its own.
        """
        name = self._labels.capped(n.GEN_AI_EVALUATION_NAME, score.name)
        labels = {n.GEN_AI_EVALUATION_NAME: name} | self._labels.of(place)
        if score.value is not None:
            self.record("runspan.score", max(score.value, 0), labels)
            if score.value < 0:
                self.record("runspan.score.below_zero", -score.value, labels)
        verdict: Attributes = {}
        if score.label:
            key = n.GEN_AI_EVALUATION_SCORE_LABEL
            verdict[key] = self._labels.capped(key, score.label)
        if score.value is not None and score.threshold is not None:
            verdict[n.RUNSPAN_EVAL_PASSED] = score.value >= score.threshold
        if verdict:
            self.record("runspan.score.verdicts", 1, labels | verdict)


def _ending(result: Result) -> Attributes:
    """The labels that say how a scope ended, so a call that never ran is no success."""
    if result.error_type is not None:
        return {n.ERROR_TYPE: result.error_type, n.RUNSPAN_OUTCOME: result.outcome}
    return {} if result.outcome == "done" else {n.RUNSPAN_OUTCOME: result.outcome}


def _operation(kind: Kind) -> Attributes:
    return {n.GEN_AI_OPERATION_NAME: kind.operation or kinds.DISPATCH.operation}


def model_labels(kind: Kind, started: Started, result: Result) -> Attributes:
    """The labels that name a call's operation, provider, models and server."""
    labels = _operation(kind) | {n.GEN_AI_PROVIDER_NAME: "unknown"}
    for field, key in _MODEL.items():
        if value := getattr(result, field) or getattr(started.payload, field, None):
            labels[key] = value
    return labels
