"""Langfuse: the attributes that it reads, how to post scores, and how to fetch traces."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from time import time
from typing import Any

from runspan._core.conventions import foreign
from runspan._core.conventions import names as n
from runspan._core.conventions.attributes import Attributes
from runspan._core.conventions.profiles import Dialect, EndingSpan
from runspan._core.events import Usage, kinds
from runspan._core.lines import Record
from runspan._core.texts import as_text, encode, parse_json
from runspan._send.backends import display
from runspan._send.backends.fetching import Api, Fetched, batches, iso_time, pages
from runspan._send.backends.queries import EARLIEST_S, LastTraces, Query
from runspan._send.backends.server import OutgoingScore, Server, basic, first_variable, without_none
from runspan._send.backends.summaries import SummaryDialect
from runspan._send.otlp.signals import Signal
from runspan._send.queue.items import Refused, Unavailable

_ENVIRONMENT = "LANGFUSE_TRACING_ENVIRONMENT"
_RESOURCE_ENVIRONMENT = (
    "langfuse.environment",
    "deployment.environment.name",
    "deployment.environment",
)
_SCORES = "/api/public/scores"
_SCORES_TO_READ = "/api/public/v3/scores"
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
_SUMMARY_KEYS = (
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
    return SummaryDialect(_SUMMARY_KEYS, partial(_adapt, deployment), counts_agents=False)


def _adapt(deployment: Attributes, span: EndingSpan) -> Attributes:
    """The attributes that Langfuse needs beside the conventions'."""
    added = deployment | {
        "langfuse.observation.type": _TYPES.get(span.kind, "chain"),
        "langfuse.trace.tags": span.attributes.get(n.RUNSPAN_TAGS),
        "user.id": span.place.identity.principal,
        n.SESSION_ID: span.place.identity.conversation_id,
    }
    if span.kind.generates:
        added |= _of_a_chat(span)
    else:
        for side, shown in (("input", display.question(span)), ("output", display.answer(span))):
            added[f"langfuse.observation.{side}"] = shown and shown.text
    if (usage := span.usage) is not None:
        added["langfuse.observation.usage_details"] = encode(
            _disjoint_counts(usage, span.attributes)
        )
        if usage.cost is not None:
            added["langfuse.observation.cost_details"] = encode({"total": usage.cost})
    for key, value in display.labels(span).items():
        added[f"langfuse.trace.metadata.{key}"] = as_text(value)
    return added


def _of_a_chat(span: EndingSpan) -> Attributes:
    """A chat's prompt name and time to first token, under Langfuse's names.

    Langfuse reads a chat's messages as they are, unless any key starts with `gen_ai.prompt`. The
    messages are repeated only in that case.
    """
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
            asked = display.messages_in(span.input)
            added["input"] = encode([{"role": "system", "parts": instructions}, *asked])
    if (waited_s := given.get(n.GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK)) is not None:
        added["completion_start_time"] = encode(iso_time(span.start_ns / 1e9 + waited_s))
    return {f"langfuse.observation.{name}": value for name, value in added.items()}


def _disjoint_counts(usage: Usage, given: Mapping[str, Any]) -> dict[str, int]:
    """The token counts with no overlaps, since Langfuse prices each count separately.

    A count costs nothing unless the model has a price of that name. Claude has none for thinking,
    so its thinking stays in the output.
    """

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


class Langfuse(Server):
    """A Langfuse server."""

    name = "langfuse"
    default_endpoint = "https://cloud.langfuse.com"
    endpoint_variables = ("LANGFUSE_BASE_URL", "LANGFUSE_HOST")
    traces_path = "/api/public/otel/v1/traces"
    scores_per_request = 100
    has_session_scores = True
    wants_prices = True  # Langfuse's own prices ignore service tiers and modalities.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.url = self.api_url = self.url.removesuffix("/api/public/otel")
        self._environment = first_variable(_ENVIRONMENT)

    def resource(self, signal: Signal, given: Mapping[str, Any]) -> dict[str, str]:
        """Notes the resource's environment, which a score must share with its span."""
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

    def post(self, outgoing: Sequence[OutgoingScore]) -> int:
        """Posts the scores. An older server refuses a list, and then gets one at a time."""
        first_given = self._timestamps(outgoing)
        scores = [self._score(given, first_given.get(given.id)) for given in outgoing]
        response = self.request("POST", _SCORES, json=scores if len(scores) > 1 else scores[0])
        if len(scores) > 1 and response.status_code == 400:
            self.scores_per_request = 1
            raise Unavailable("it takes one score at a time")
        self.check(response)
        return response.json()["rejected"] if response.status_code == 207 else 0

    def _timestamps(self, outgoing: Sequence[OutgoingScore]) -> dict[str, str]:
        """Looks up the timestamps of any earlier scores that these replace.

        An old score is replaced only by one with its id and its timestamp.
        """
        if not (ids := [given.id for given in outgoing if given.may_be_old]):
            return {}
        query = {"id": ",".join(ids), "limit": len(ids)}
        response = self.request("GET", _SCORES_TO_READ, params=query)
        try:
            self.check(response)
            return {score["id"]: score["timestamp"] for score in response.json()["data"]}
        except (Refused, LookupError, TypeError, ValueError):  # An older server cannot say.
            return {}

    def _score(self, given: OutgoingScore, timestamp: str | None) -> dict[str, Any]:
        is_number = given.value is not None
        of_a_span = {"traceId": given.trace_id, "observationId": given.span_id}
        score = {
            "id": given.id,
            "timestamp": timestamp or iso_time(given.time_ns / 1e9),
            **({"sessionId": given.session} if given.session else of_a_span),
            "name": given.name,
            "value": given.value if is_number else given.label,
            "dataType": "NUMERIC" if is_number else "CATEGORICAL",
            "comment": given.explanation,
            "metadata": given.metadata(with_label=True),
            "environment": self._environment,
        }
        return without_none(score)

    def fetch(self, api: Api, service: str, query: Query) -> Fetched:
        """Yields the observations and the scores of whole traces.

        Langfuse filters span by span, so a trace that a filter may have cut is fetched again by its
        id.
        """
        is_named = bool(self.service_name or first_variable("OTEL_SERVICE_NAME"))
        wanted, rooted, cut = dict[str, None](), set[str](), set[str]()
        last_traces = LastTraces()
        ever = {"fromStartTime": iso_time(EARLIEST_S), "toStartTime": iso_time(time() + 3600)}
        period = ever | {"fromStartTime": iso_time(query.since_s)}
        if query.until_s is not None:
            period["toStartTime"] = iso_time(query.until_s)
        for condition in _filters(query):
            for row in _observations(api, period | condition):
                trace_id = row["traceId"]
                if is_named and _service_of(row) not in (service, None):
                    cut.add(trace_id)
                    continue
                if condition or query.until_s is not None:
                    cut.add(trace_id)
                if query.since_s == EARLIEST_S or not row.get("parentObservationId"):
                    rooted.add(trace_id)
                wanted[trace_id] = None
                last_traces.add(row.get("sessionId"), row["startTime"], trace_id)
                yield row
        for trace_id in wanted:
            if trace_id in cut or trace_id not in rooted:
                yield from _observations(api, ever | {"traceId": trace_id})
        yield from _scores(api, "traceId", wanted)
        for score in _scores(api, "sessionId", last_traces.sessions()):
            if score["subject"]["kind"] == "session":
                yield last_traces.placed(score, score["subject"]["id"])


def _filters(query: Query) -> list[Record]:
    """The query's filters, one for each id, since Langfuse takes only one id at a time."""
    filters: list[Record] = [{"sessionId": each} for each in query.values_of("session")]
    filters += [{"userId": each} for each in query.values_of("principal")]
    return filters or [{}]


def _scores(api: Api, key: str, ids: Iterable[str]) -> Iterator[Record]:
    """The scores of these traces or sessions. An id with a comma cannot be asked for."""
    for some in batches((each for each in ids if "," not in each), 50):
        query = {key: ",".join(some), "fields": "details,subject", "limit": 100}
        yield from _listed(api, _SCORES_TO_READ, query)


def _observations(api: Api, which: Record) -> Iterator[Record]:
    query = {
        "fields": "basic,io,metadata,model,usage",
        "expandMetadata": "attributes,resourceAttributes",  # It cuts others at 200 characters.
        "limit": 1000,
    }
    return _listed(api, "/api/public/v2/observations", query | which)


def _listed(api: Api, path: str, query: Record) -> Iterator[Record]:
    """Yields the rows of every page of a list."""

    def ask(cursor: str | None) -> Record:
        return api.get(
            path, query | {"cursor": cursor}, must_exist=f"{path}, which needs Langfuse 4"
        )

    return (row for page in pages(ask, "meta", "cursor") for row in page["data"])


def _service_of(row: Record) -> Any:
    resource = (row.get("metadata") or {}).get("resourceAttributes") or {}
    parsed = parse_json(resource) if isinstance(resource, str) else resource
    return (parsed or {}).get("service.name")


SERVER = Langfuse
