"""Scores to a back end, and runs from one. `runspan.connect` sets up the sending in one call."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from runspan.backends.sources import Source
    from runspan.delivery.settings import Sink

__all__ = ["scores", "source"]


def scores(
    name: Literal["phoenix", "mlflow", "langfuse"],
    *,
    endpoint: str | None = None,
    headers: Mapping[str, str] | None = None,
) -> Sink:
    """A sink that files each score on its span in that back end, through the back end's own API.

    It is for a `Telemetry` on a provider of your own that sends there. The address and the keys
    come from the back end's usual environment variables unless they are given. The provider's
    exporters still get each late score as a span.
    """
    from runspan.backends.posting import ScoreSink  # A profile alone needs none of this.
    from runspan.backends.server import server_of

    return ScoreSink(server_of(name, {"endpoint": endpoint, "headers": headers}), shares_spans=True)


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
    from runspan.backends.sources import Source

    given = {"endpoint": endpoint, "service_name": service_name, "headers": headers}
    return Source(name, {**given, "timeout_s": timeout_s})
