"""Estimates a model call's cost with genai-prices, from the table that comes with it."""

from __future__ import annotations

import importlib
import sys
from contextlib import suppress
from datetime import datetime, timezone
from typing import Any

from runspan import extras
from runspan.events import Usage
from runspan.otel import foreign
from runspan.otel import names as n

# The conventions' names for providers, by how they start, where genai-prices has its own.
_PROVIDER_IDS = {"aws.": "aws", "azure.": "azure", "gcp.": "google", "x_ai": "x-ai"}


class Prices:
    """Making one loads the table, which takes a moment, and raises if it cannot be had."""

    def __init__(self) -> None:
        if sys.version_info < (3, 11):
            raise ImportError("prices=True needs genai-prices, which needs Python 3.11 or later")
        self._library = extras.require("genai_prices", "prices")
        importlib.import_module("genai_prices.data")

    def estimate(
        self,
        usage: Usage,
        *,
        models: tuple[str | None, ...],
        provider: str | None,
        address: str | None,
        time_ns: int,
    ) -> float | None:
        """The price in US dollars of one call that began at `time_ns`, or None if unknown.

        `models` has the name that answered, and then the name that was asked for.
        """
        if usage.input is None:
            return None
        counts = self._library.Usage(
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            cache_write_1h_tokens=usage.cache_write_1h,
        )
        began = datetime.fromtimestamp(time_ns / 1e9, timezone.utc)
        for seller in _sellers(provider, address):
            for model in filter(None, models):
                # It raises over a name that it lacks, and over parts that exceed their whole.
                with suppress(LookupError, ValueError):
                    found = self._library.calc_price(
                        counts, model, genai_request_timestamp=began, **seller
                    )
                    return float(found.total_price)
        return None

    def estimate_span(self, attributes: foreign.Attributes, time_ns: int) -> float | None:
        """The same for anyone's span, if it is of one model call and states no cost."""
        usage = foreign.usage_of(attributes)
        if usage is None or usage.cost is not None or not foreign.is_model_call(attributes):
            return None
        return self.estimate(
            usage,
            models=(
                foreign.text(attributes, n.GEN_AI_RESPONSE_MODEL),
                foreign.text(attributes, n.GEN_AI_REQUEST_MODEL),
            ),
            provider=foreign.text(attributes, n.GEN_AI_PROVIDER_NAME),
            address=foreign.text(attributes, n.SERVER_ADDRESS),
            time_ns=time_ns,
        )


def _sellers(provider: str | None, address: str | None) -> list[dict[str, Any]]:
    """The address comes first, since one provider's client often calls another's server."""
    by_address = [{"provider_api_url": f"https://{address}"}] if address else []
    if provider is None or provider == "unknown":
        return [*by_address, {}]
    own_id = next((i for start, i in _PROVIDER_IDS.items() if provider.startswith(start)), provider)
    return [*by_address, {"provider_id": own_id}]
