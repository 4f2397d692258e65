"""Jaeger and Tempo, which are read on another port than they are written to, and have no scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar
from urllib.parse import urlsplit

from runspan.backends.fetching import Api, Fetched, in_windows, moment
from runspan.export import addresses
from runspan.export.destinations import Remote
from runspan.lines import Record
from runspan.otel import variables
from runspan.texts import encode
from runspan.traces.documents import spans_in


@dataclass(eq=False)
class TraceStore(Remote):
    default_endpoint: ClassVar[str]

    service_name: str | None = None

    def api(self) -> Api:
        """The headers for writing, such as a tenant, also go to that host's port for queries."""
        url = keyed = (self.endpoint or self.default_endpoint).rstrip("/")
        addresses.check_url(url)
        written_to = variables.otlp("ENDPOINT", "traces") or url
        if urlsplit(written_to).hostname == urlsplit(url).hostname:
            keyed = written_to
        return Api(self._client(keyed, "traces"), url)


class Jaeger(TraceStore):
    name = "jaeger"
    default_endpoint = "http://localhost:16686"

    def fetch(self, api: Api, service: str, since_s: int) -> Fetched:
        def search(start_s: int, end_s: int, limit: int) -> _Traces:
            query = {
                "query.service_name": service,
                "query.start_time_min": moment(start_s),
                "query.start_time_max": moment(end_s),
                "query.search_depth": limit,
                "query.num_traces": limit,  # its name in older releases
            }
            chunks = api.get_chunks("/api/v3/traces", query)
            return _Traces([chunk["result"] for chunk in chunks])

        is_empty = True
        for found in in_windows(search, since_s):
            records: Sequence[Record | str] = [found] if isinstance(found, str) else found.chunks
            is_empty &= not records
            yield from records
        if is_empty:  # A wrong address also answers 404.
            api.get("/api/v3/services", must_exist="query API; Jaeger's is on port 16686")


@dataclass
class _Traces:
    chunks: list[Record]

    def __len__(self) -> int:
        return len({span.trace_id for chunk in self.chunks for span in spans_in(chunk)[0]})


class Tempo(TraceStore):
    name = "tempo"
    default_endpoint = "http://localhost:3200"

    def fetch(self, api: Api, service: str, since_s: int) -> Fetched:
        def search(start_s: int, end_s: int, limit: int) -> list[str]:
            wanted = f"{{resource.service.name={encode(service)}}}"
            query = {"q": wanted, "start": start_s, "end": end_s, "limit": limit}
            found = api.get("/api/search", query, must_exist="query API; Tempo's is on port 3200")
            return [trace["traceID"].zfill(32) for trace in found.get("traces") or ()]

        seen = set[str]()
        for found in in_windows(search, since_s, widest_s=7 * 86_400):
            if isinstance(found, str):
                yield found
                continue
            for trace_id in set(found) - seen:
                trace = api.get(f"/api/v2/traces/{trace_id}")  # With times, it misses late scores.
                yield trace
                if not trace or trace.get("status") == "PARTIAL":
                    yield f"it gave {'only a part' if trace else 'nothing'} of trace {trace_id}"
            seen.update(found)


STORES = {store.name: store for store in (Jaeger, Tempo)}
