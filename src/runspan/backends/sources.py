"""A back end as a place to read runs from."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from runspan import arguments
from runspan.backends.fetching import EARLIEST_S, Fetched, SourceError
from runspan.backends.server import server_of
from runspan.backends.trace_stores import STORES
from runspan.export import providers
from runspan.export.destinations import built
from runspan.otel.profiles import BACKENDS, SOURCES

# A trace may begin before its run does, with a web framework's span.
_LOOK_BACK_S = 3600


class Source:
    """What `backends.source` gives. It can be read any number of times."""

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        arguments.one_of("name", name, SOURCES)
        self.name = name
        self._server: Any = (
            server_of(name, options) if name in BACKENDS else built(STORES[name], options)
        )
        resource = providers.resource_of(self._server.service_name, None, default="runspan")
        self._server.resource("traces", resource.attributes)
        self._service = str(resource.attributes["service.name"])
        self._api = self._server.api()

    def __repr__(self) -> str:
        return f"{self.name} at {self._api.address}"

    def _records(self, since_ns: int) -> Fetched:
        since_s = max(since_ns // 10**9 - _LOOK_BACK_S, EARLIEST_S)
        try:
            yield from self._server.fetch(self._api, self._service, since_s)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            cause = f"{type(error).__name__}: {error}"
            raise SourceError(
                f"{self._api.address} does not answer as {self.name} ({cause})"
            ) from None
