"""Fetches traces from Jaeger and Tempo, which have a port for queries, and keep no scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar
from urllib.parse import urlsplit

from runspan._core.conventions import variables
from runspan._core.lines import Record
from runspan._core.texts import as_text, encode
from runspan._read.loading.documents import spans_in
from runspan._read.loading.windows import WindowSearch
from runspan._send.backends.fetching import Api, Fetched, batches, iso_time
from runspan._send.backends.queries import Query
from runspan._send.otlp import addresses
from runspan._send.otlp.destinations import Remote

_MOST_SEARCHES = 32  # With more values than this, one search for everything is quicker.
_ROWS_PER_TRACE = 3
_JAEGERS_WIDEST_S = 128 * 86_400  # Elasticsearch's URL names each day's index, and holds 175.
_TEMPOS_WIDEST_S = 7 * 86_400
_TEMPOS_HIDDEN_S = 60  # It hides 30 seconds, and its clock may differ.


@dataclass(eq=False)
class TraceStore(Remote):
    """The base class of a store that runspan only reads."""

    default_endpoint: ClassVar[str]

    service_name: str | None = None

    def api(self) -> Api:
        """The store's query API.

        The headers for writing, such as a tenant, also go to that host's port for queries.
        """
        url = keyed = (self.endpoint or self.default_endpoint).rstrip("/")
        addresses.check_url(url)
        written_to = variables.otlp("ENDPOINT", "traces") or url
        if urlsplit(written_to).hostname == urlsplit(url).hostname:
            keyed = written_to
        return Api(self._client(keyed, "traces"), url)


class Jaeger(TraceStore):
    """Jaeger's query API."""

    name = "jaeger"
    default_endpoint = "http://localhost:16686"

    def fetch(self, api: Api, service: str, query: Query) -> Fetched:
        """Yields the traces that match the query, with one search for each wanted value.

        A search takes one value of an attribute. Older releases ignore it, and give all.
        """
        has_few = 0 < len(query.attributes) <= _MOST_SEARCHES
        is_empty, is_filtered = True, True
        for wanted in [dict([pair]) for pair in query.attributes] if has_few else [{}]:
            search = partial(self._search, api, service, wanted)
            windows = WindowSearch(search=search, first_s=3600, widest_s=_JAEGERS_WIDEST_S)
            for found in windows.between(query.since_s, query.until_s):
                for record in [found] if isinstance(found, str) else found:
                    is_empty = False
                    is_filtered &= isinstance(record, str) or _all_have(record, wanted)
                    yield record
            if not is_filtered:
                break
        if is_empty:  # A wrong address also answers 404.
            api.get("/api/v3/services", must_exist="query API; Jaeger's is on port 16686")

    def _search(
        self, api: Api, service: str, wanted: Record, start_s: int, end_s: int, limit: int
    ) -> tuple[list[Record], bool]:
        """Searches one window, and also says whether a limit may have cut the result short."""
        texts = {key: as_text(value) for key, value in wanted.items()}
        query = {
            "query.service_name": service,
            "query.start_time_min": iso_time(start_s),
            "query.start_time_max": iso_time(end_s),
            "query.search_depth": limit,
            "query.num_traces": limit,  # its name in older releases
            "query.attributes": encode(texts) if texts else None,
        }
        chunks = [chunk["result"] for chunk in api.get_chunks("/api/v3/traces", query)]
        spans = [span for chunk in chunks for span in spans_in(chunk)[0]]
        # Cassandra's index has a row for each span, and it reads only so many rows.
        rows = sum(start_s <= span.start_ns // 10**9 <= end_s for span in spans)
        traces = len({span.trace_id for span in spans})
        return chunks, traces >= limit or rows >= _ROWS_PER_TRACE * limit


def _all_have(record: Record, wanted: Record) -> bool:
    """Whether each trace in the record has a span with the wanted attributes."""
    spans = spans_in(record)[0] if wanted else []
    matching = {
        span.trace_id
        for span in spans
        if all(as_text(span.attributes.get(key)) == as_text(wanted[key]) for key in wanted)
    }
    return all(span.trace_id in matching for span in spans)


class Tempo(TraceStore):
    """Tempo's query API."""

    name = "tempo"
    default_endpoint = "http://localhost:3200"

    def fetch(self, api: Api, service: str, query: Query) -> Fetched:
        """Searches for the ids of the matching traces, and yields each trace whole."""
        seen = set[str]()
        for some in list(batches(query.attributes, _MOST_SEARCHES)) or [[]]:
            windows = WindowSearch(
                search=partial(self._search, api, _traceql(service, some), query.until_s),
                first_s=_TEMPOS_WIDEST_S,
                widest_s=_TEMPOS_WIDEST_S,
                by_arrival=True,
                hidden_s=_TEMPOS_HIDDEN_S,
            )
            # A trace from before `until_s` may have arrived since, so the search goes on to now.
            for found in windows.between(query.since_s, None):
                for each in [found] if isinstance(found, str) else found:
                    if each not in seen:
                        seen.add(each)
                        yield from [each] if isinstance(found, str) else self._trace(api, each)

    def _search(
        self, api: Api, traceql: str, until_s: int | None, start_s: int, end_s: int, limit: int
    ) -> tuple[list[str], bool]:
        """Searches one window, and also says whether the limit may have cut the result short."""
        query = {"q": traceql, "start": start_s, "end": end_s, "limit": limit}
        reply = api.get("/api/search", query, must_exist="query API; Tempo's is on port 3200")
        found = reply.get("traces") or ()
        ids = [
            trace["traceID"].zfill(32)
            for trace in found
            if until_s is None or int(trace.get("startTimeUnixNano", 0)) <= until_s * 10**9
        ]
        return ids, len(found) >= limit

    def _trace(self, api: Api, trace_id: str) -> Fetched:
        trace = api.get(f"/api/v2/traces/{trace_id}")  # With times, it misses late scores.
        yield trace
        if not trace or trace.get("status") == "PARTIAL":
            yield f"it gave {'only a part' if trace else 'nothing'} of trace {trace_id}"


def _traceql(service: str, attributes: Sequence[tuple[str, Any]]) -> str:
    """A search for the service's spans that have any of these attributes."""
    any_of = " || ".join(f"span.{encode(key)}={encode(value)}" for key, value in attributes)
    of_the_service = f"resource.service.name={encode(service)}"
    return f"{{{of_the_service} && ({any_of})}}" if any_of else f"{{{of_the_service}}}"


STORES = {store.name: store for store in (Jaeger, Tempo)}
