"""Phoenix, MLflow and Langfuse. `runspan.connect` sets all of this up in one call."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from runspan.delivery.settings import Sink

__all__ = ["scores"]


def scores(
    name: Literal["phoenix", "mlflow", "langfuse"],
    *,
    endpoint: str | None = None,
    headers: Mapping[str, str] | None = None,
) -> Sink:
    """A sink that files each score on its span in that back end, through the back end's own API.

    It is for a `Telemetry` on a provider of your own that sends there. The address and the keys
    come from the back end's usual environment variables unless they are given.
    """
    from runspan.backends.posting import ScoreSink  # A profile alone needs none of this.
    from runspan.backends.server import server_of

    return ScoreSink(server_of(name, {"endpoint": endpoint, "headers": headers}))
