"""A back end as a place to read runs from."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any, Literal

from runspan._core import arguments
from runspan._core.conventions import foreign
from runspan._core.conventions import names as n
from runspan._core.conventions.profiles import BACKENDS, SOURCES
from runspan._core.privacy.gate import as_hash
from runspan._read.loading.documents import spans_in
from runspan._read.loading.trace_stores import STORES
from runspan._read.traces.choosing import Choice
from runspan._send.backends.fetching import Fetched, SourceError
from runspan._send.backends.queries import EARLIEST_S, Query
from runspan._send.backends.server import server_of
from runspan._send.otlp.destinations import built
from runspan._send.otlp.own_provider import resource_of

# A trace may begin before its run does, with a web framework's span.
_LOOK_BACK_S = 3600
_ID_ATTRIBUTES = {
    "session": n.GEN_AI_CONVERSATION_ID,
    "principal": n.RUNSPAN_PRINCIPAL_ID,
    "tenant": n.RUNSPAN_TENANT_ID,
}


class Source:
    """What `backends.source` gives. It can be read any number of times."""

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        arguments.one_of("name", name, SOURCES)
        self.name = name
        self._server: Any = (
            server_of(name, options) if name in BACKENDS else built(STORES[name], options)
        )
        resource = resource_of(self._server.service_name, None, default="runspan")
        self._server.resource("traces", resource.attributes)
        self._service = str(resource.attributes["service.name"])
        self._api = self._server.api()

    def __repr__(self) -> str:
        return f"{self.name} at {self._api.address}"

    def _records(self, choice: Choice, *, whole_sessions: bool = False) -> Fetched:
        """At least the traces that `choice` takes, or all the traces of their sessions."""
        query = _query(choice)
        try:
            if whole_sessions and query.field == "session":
                query = Query(field="session", attributes=query.attributes)
            elif whole_sessions and choice.given:
                if not (sessions := tuple(dict.fromkeys(_sessions_in(self._fetch(query))))):
                    return
                query = Query(field="session", attributes=sessions)
            yield from self._fetch(query)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            cause = f"{type(error).__name__}: {error}"
            raise SourceError(
                f"{self._api.address} does not answer as {self.name} ({cause})"
            ) from None

    def _fetch(self, query: Query) -> Fetched:
        """Fetches, and asks again without the filter if that finds nothing.

        A filter finds nothing if it has a hash and the back end has the raw id.
        """
        is_empty = True
        for record in self._server.fetch(self._api, self._service, query):
            is_empty = False
            yield record
        if is_empty and query.attributes:
            yield from self._fetch(Query(since_s=query.since_s, until_s=query.until_s))


def _query(choice: Choice) -> Query:
    """The choice's period, and the narrowest of its other conditions."""
    since_s = EARLIEST_S if choice.since is None else choice.since // 10**9 - _LOOK_BACK_S
    until_s = None if choice.until is None else max(choice.until // 10**9 + 1, EARLIEST_S + 1)
    period = Query(since_s=max(since_s, EARLIEST_S), until_s=until_s)
    for field, key in _ID_ATTRIBUTES.items():
        if wanted := getattr(choice, field):
            pairs = product(foreign.names_of(key), dict.fromkeys((wanted, as_hash(wanted))))
            return replace(period, field=field, attributes=tuple(pairs))
    for name, value in choice.labels.items():
        # Text on a command line may stand for a number, which back ends tell apart from text.
        is_only_text = isinstance(value, str) and re.fullmatch(r"(?!true$|false$)[^\W\d].*", value)
        if is_only_text and re.fullmatch(r"[\w.-]+", name):
            pairs = product((name, f"metadata.{name}"), [value])
            return replace(period, field="labels", attributes=tuple(pairs))
    return period


def _sessions_in(records: Fetched) -> Iterator[tuple[str, str]]:
    """Each attribute that names a session, with its value raw and hashed."""
    names = foreign.names_of(n.GEN_AI_CONVERSATION_ID)
    for record in records:
        for span in [] if isinstance(record, str) else spans_in(record)[0]:
            if name := next((name for name in names if span.attributes.get(name)), None):
                session = str(span.attributes[name])
                yield from ((name, session), (name, as_hash(session)))


def source(
    name: Literal["phoenix", "mlflow", "langfuse", "jaeger", "tempo"],
    *,
    endpoint: str | None = None,
    service_name: str | None = None,
    headers: Mapping[str, str] | None = None,
    timeout_s: float = 30.0,
) -> Source:
    """The runs that a back end holds, for `evaluators.runs`.

    It reads the same environment variables as `connect`, and does not contact the server yet.
    For Jaeger and Tempo, `endpoint` is the address for queries. `timeout_s` is for each request.
    """

    given = {"endpoint": endpoint, "service_name": service_name, "headers": headers}
    return Source(name, {**given, "timeout_s": timeout_s})
