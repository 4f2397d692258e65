"""Arize Phoenix: the attributes that it reads, how to post scores, and how to fetch traces."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlsplit

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import Status, StatusCode
from opentelemetry.util.re import parse_env_headers

from runspan._core.conventions import names as n
from runspan._core.conventions.attributes import Attributes
from runspan._core.conventions.profiles import Dialect, EndingSpan
from runspan._core.events import kinds
from runspan._core.faults import logger
from runspan._core.lines import Record
from runspan._core.spans import attributes_of, changed
from runspan._core.texts import encode
from runspan._send.backends import display
from runspan._send.backends.fetching import Api, Fetched, batches, iso_time, pages
from runspan._send.backends.queries import LastTraces, Query
from runspan._send.backends.server import OutgoingScore, Server, first_variable, without_none
from runspan._send.backends.summaries import SummaryDialect
from runspan._send.otlp.addresses import check_url, public
from runspan._send.otlp.signals import Signal
from runspan._send.queue.items import Unavailable

_IDS_PER_REQUEST = 100  # They are in the URL, which proxies limit to about 8 kB.
_SESSIONS_PER_REQUEST = 40
_COPY_OF = "copy_of_span"
_NO_GRAPHQL = (
    "%s/graphql gave no answer, so a late score is on its span but may be missing from "
    "Phoenix's list of traces"
)


def dialect() -> Dialect:
    summary_keys = (*display.SUMMARY_KEYS, "metadata", "tag.tags", n.RUNSPAN_RUN_OUTCOME)
    return SummaryDialect(summary_keys, _adapt, counts_agents=False)


def _adapt(span: EndingSpan) -> Attributes:
    """The attributes that Phoenix cannot derive from the conventions' own."""
    added = display.openinference(span)
    if span.kind.generates:
        added |= display.as_value("output", display.answer(span)) | _readable_messages(span)
    if span.kind is kinds.REMAINDER:  # Phoenix counts only the tokens of LLM spans.
        added["openinference.span.kind"] = "LLM"
    if span.usage is not None and span.usage.cache_write:
        added[n.GEN_AI_USAGE_CACHE_CREATION_INPUT_TOKENS] = span.usage.cache_write
    if labels := display.labels(span):
        added["metadata"] = encode(labels)
    return added | {"tag.tags": span.attributes.get(n.RUNSPAN_TAGS)}


def _readable_messages(span: EndingSpan) -> Attributes:
    """A chat's messages, reshaped where Phoenix would drop a part of them.

    Phoenix drops an answer that has no finish reason, and all but one tool result of a message. The
    reshaped messages still follow the conventions.
    """
    repaired = {}
    asked, answers = display.messages_in(span.input), display.messages_in(span.output)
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
    """A Phoenix server, which files traces under a project."""

    name = "phoenix"
    default_endpoint = "http://localhost:6006"
    endpoint_variables = ("PHOENIX_COLLECTOR_ENDPOINT", "PHOENIX_ENDPOINT")
    scores_per_request = 200
    has_session_scores = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._has_missed_graphql = False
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
        self._project = named or given.get("openinference.project.name") or given["service.name"]
        return {"openinference.project.name": self._project}

    def adapter(self) -> Callable[[ReadableSpan], ReadableSpan]:
        return _with_its_runs_failure

    def post(self, outgoing: Sequence[OutgoingScore]) -> None:
        of_spans = [each for each in outgoing if each.session is None]
        of_sessions = [each for each in outgoing if each.session is not None]
        self._annotate("span", [_annotation(each) | {"span_id": each.span_id} for each in of_spans])
        self._annotate("trace", [_copy_for_the_trace(each) for each in self._unlisted(of_spans)])
        self._annotate("session", [_annotation(v) | {"session_id": v.session} for v in of_sessions])

    def _annotate(self, what: str, annotations: list[Record]) -> None:
        if annotations:  # Only with `sync` does Phoenix say that it lacks a span.
            path = f"/v1/{what}_annotations?sync=true"
            self.check(self.request("POST", path, json={"data": annotations}))

    def _unlisted(self, outgoing: Sequence[OutgoingScore]) -> list[OutgoingScore]:
        """The scores that need a copy on the trace, to show in Phoenix's list of traces.

        Those are the scores of runs beneath another span. For an old run, Phoenix is asked whether
        it is.
        """
        candidates = [each for each in outgoing if each.may_be_nested_top]
        kinds_of_nested = self._nested({each.span_id for each in candidates if each.may_be_old})

        def is_nested_top(given: OutgoingScore) -> bool:
            kind = kinds_of_nested.get(given.span_id)
            return kind is not None and (given.scope is not None or kind in ("agent", "chain"))

        return [each for each in candidates if not each.may_be_old or is_nested_top(each)]

    def _nested(self, span_ids: set[str]) -> dict[str, str]:
        """The kind of each of these spans that has a parent, by span id.

        Only GraphQL finds a span by its id. A proxy may always block that, so a failure is not
        retried and delays no score.
        """
        if not span_ids:
            return {}
        aliases = {f"span{span_id}": span_id for span_id in span_ids}
        asked = (f"{a}: getSpanByOtelId(spanId: ${a}) {{ parentId spanKind }}" for a in aliases)
        declared = ", ".join(f"${alias}: String!" for alias in aliases)
        body = {"query": f"query ({declared}) {{ {' '.join(asked)} }}", "variables": aliases}
        try:
            found = self.request("POST", "/graphql", json=body).json()["data"].items()
        except (Unavailable, AttributeError, LookupError, TypeError, ValueError):
            if not self._has_missed_graphql:
                self._has_missed_graphql = True
                logger.warning(_NO_GRAPHQL, public(self.api_url))
            return {}
        return {aliases[a]: span["spanKind"] for a, span in found if span and span["parentId"]}

    def fetch(self, api: Api, service: str, query: Query) -> Fetched:
        """Yields whole traces with their scores.

        A filter on spans would cut traces, so the traces' ids are listed first.
        """
        project, last_traces = _Project(api, self._project), LastTraces()
        for trace_ids in batches(project.trace_ids(query), _IDS_PER_REQUEST):
            trace_of = {}
            wanted = "spans of the traces that it lists"
            for span in project.listed("spans", {"trace_id": trace_ids}, wanted):
                trace_id = trace_of[span["context"]["span_id"]] = span["context"]["trace_id"]
                session = (span.get("attributes") or {}).get(n.SESSION_ID)
                last_traces.add(session, span["start_time"], trace_id)
                yield span
            for span_ids in batches(trace_of, 2 * _IDS_PER_REQUEST):
                for score in project.listed("span_annotations", {"span_ids": span_ids}):
                    yield score | {"trace_id": trace_of[score["span_id"]]}
            for score in project.listed("trace_annotations", {"trace_ids": trace_ids}):
                if _COPY_OF not in (score.get("metadata") or {}):
                    yield score
        for sessions in batches(last_traces.sessions(), _SESSIONS_PER_REQUEST):
            for score in project.listed("session_annotations", {"session_ids": sessions}):
                yield last_traces.placed(score, score["session_id"])


class _Project:
    """The lists that Phoenix's API has of one project."""

    def __init__(self, api: Api, name: str) -> None:
        self._api, self._name = api, name

    def listed(self, what: str, query: Record, must_exist: str = "") -> Iterator[Record]:
        """Yields the rows of every page of the list called `what`."""
        path = f"/v1/projects/{quote(self._name, safe='')}/{what}"

        def ask(cursor: str | None) -> Record:
            paged = query | {"limit": 1000, "cursor": cursor}
            return self._api.get(path, paged, must_exist=must_exist)

        return (row for page in pages(ask, "next_cursor") for row in page.get("data", ()))

    def trace_ids(self, query: Query) -> Iterable[str]:
        """The ids of the traces that match the query."""
        period = {"start_time": iso_time(query.since_s)}
        wanted = f"project {self._name!r}"
        if query.attributes and query.field != "session":
            filters = ({"attribute": f"{key}:{encode(value)}"} for key, value in query.attributes)
            spans = (s for each in filters for s in self.listed("spans", period | each, wanted))
            return dict.fromkeys(span["context"]["trace_id"] for span in spans)
        if query.until_s is not None:
            period["end_time"] = iso_time(query.until_s)
        groups = list(batches(query.values_of("session"), _SESSIONS_PER_REQUEST)) or [[]]
        queries = (period | {"session_identifier": group} for group in groups)
        return (row["trace_id"] for each in queries for row in self.listed("traces", each, wanted))


def _with_its_runs_failure(span: ReadableSpan) -> ReadableSpan:
    """Marks a top span as failed if its run failed, for Phoenix's list of traces."""
    outcome = attributes_of(span).get(n.RUNSPAN_RUN_OUTCOME)
    if outcome != "failed" or span.status.status_code is StatusCode.ERROR:
        return span
    return changed(span, status=Status(StatusCode.ERROR, "the run beneath it failed"))


def _annotation(given: OutgoingScore) -> dict[str, Any]:
    result = {"score": given.value, "label": given.label, "explanation": given.explanation}
    annotation = {
        "name": given.name,
        "annotator_kind": given.kind,
        "identifier": given.id,
        "result": without_none(result),
        "metadata": given.metadata(with_label=False),
    }
    return without_none(annotation)


def _copy_for_the_trace(given: OutgoingScore) -> dict[str, Any]:
    annotation = _annotation(given)
    metadata = annotation.get("metadata", {}) | {_COPY_OF: given.span_id}
    return annotation | {"trace_id": given.trace_id, "metadata": metadata}


SERVER = Phoenix
