"""Estimates a model call's cost, from the user's own prices and from the table of genai-prices."""

from __future__ import annotations

import importlib
import math
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from datetime import datetime, timezone
from functools import partial, reduce
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from runspan._core import extras
from runspan._core.conventions import foreign
from runspan._core.conventions import names as n
from runspan._core.events import Billing, Usage
from runspan._core.events.usage import excess, summed

# The conventions' names for providers, by how they start, where genai-prices has its own.
_PROVIDER_IDS = {"aws.": "aws", "azure.": "azure", "gcp.": "google", "x_ai": "x-ai"}
_AT_LIST_PRICE = (None, "", "auto", "default", "standard", "on_demand", "global", "not_available")
_AROUND_A_NAME = re.compile(r"^.*/|^([a-z-]+\.)+|([-@:](\d{3,}[\d-]*|latest|v\d+(:\d+)?))+$")
_NO_BILLING = Billing()


@dataclass(frozen=True, kw_only=True)
class Price:
    """A model's prices, in US dollars per million tokens. A missing cache price is `input`."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            is_amount = type(value) in (int, float) and 0 <= value < math.inf
            if not (is_amount or value is field.default):
                raise ValueError(f"Price({field.name}={value!r}) is not a number of 0 or more")


class Call(msgspec.Struct, frozen=True, kw_only=True):
    """All that sets the price of one model call."""

    usage: Usage
    billing: Billing | None
    answered_by: str | None
    asked_for: str | None
    provider: str | None
    address: str | None
    time_ns: int

    @classmethod
    def on_span(cls, attributes: foreign.Attributes, usage: Usage, time_ns: int) -> Call:
        """The call that another library's span describes."""
        return cls(
            usage=usage,
            billing=foreign.billing_of(attributes),
            answered_by=foreign.text(attributes, n.GEN_AI_RESPONSE_MODEL),
            asked_for=foreign.text(attributes, n.GEN_AI_REQUEST_MODEL),
            provider=foreign.text(attributes, n.GEN_AI_PROVIDER_NAME),
            address=foreign.text(attributes, n.SERVER_ADDRESS),
            time_ns=time_ns,
        )


class Estimate(NamedTuple):
    """A cost in dollars. It is incomplete if the reply named a charge with no known price."""

    cost: float
    is_complete: bool


class Prices:
    """The user's `own` prices, in front of the table of genai-prices.

    With no prices of the user's, the constructor raises if the table is not installed.
    """

    def __init__(self, own: Mapping[str, Price] | None = None) -> None:
        self._own = dict(own or {})
        for model, price in self._own.items():
            if not (isinstance(model, str) and model and isinstance(price, Price)):
                raise TypeError(f"prices[{model!r}] must be a runspan.Price, under a model's name")
        try:
            self._table = _load_table()
        except ImportError:
            if own is None:
                raise
            self._table = None

    def estimate(self, call: Call) -> Estimate | None:
        """The call's cost, or None if no model in it has a known price."""
        estimates = [self._of_one_model(step) for step in _by_model(call)]
        if not (known := list(filter(None, estimates))):
            return None
        is_complete = len(known) == len(estimates) and all(each.is_complete for each in known)
        return Estimate(sum(each.cost for each in known), is_complete)

    def _of_one_model(self, call: Call) -> Estimate | None:
        for model in (call.answered_by, call.asked_for):
            if model in self._own:
                return _at_own_price(call, self._own[model])
        for provider_query in _provider_queries(call) if self._table else ():
            for model in _names(call):
                with suppress(LookupError):
                    return self._from_table(call, model, provider_query)
        return None

    def _from_table(
        self, call: Call, model: str, provider_query: dict[str, str]
    ) -> Estimate | None:
        """The cost by genai-prices. It raises `LookupError` if the model is unknown.

        The table does not say which fees and terms it knows. So each is left out in turn, and one
        that changes nothing makes the estimate incomplete.
        """
        began = datetime.fromtimestamp(call.time_ns / 1e9, timezone.utc)
        calculate = partial(self._table.calc_price, genai_request_timestamp=began, **provider_query)

        def cost(units: Mapping[str, Any], terms: Mapping[str, str]) -> float:
            counts = self._table.Usage(**_counts(call.usage), **_without(units, "other_charges"))
            return float(calculate(counts, model, price_context=terms).total_price)

        units, terms = _units(call), _terms(call)
        if call.usage.input is None and "audio_seconds" not in units:
            return None
        with suppress(ValueError):  # It refuses parts that exceed their whole.
            whole = cost(units, terms)
            lesser = [cost(_without(units, fee), terms) for fee in _fees(call)]
            lesser += [cost(units, _without(terms, term)) for term in terms]
            return Estimate(whole, is_complete=whole not in lesser)
        with suppress(ValueError):
            return Estimate(cost({}, terms), is_complete=False)
        return None


def prices_of(given: object) -> Prices | None:
    """The `Prices` for the argument `prices` of `Telemetry`, or None if it is off."""
    if isinstance(given, Mapping):
        return Prices(given)
    if not isinstance(given, bool):
        raise ValueError(f"prices={given!r} is not True, False or a mapping of names to Prices")
    return Prices() if given else None


def _load_table() -> Any:
    if sys.version_info < (3, 11):
        raise ImportError("prices=True needs genai-prices, which needs Python 3.11 or later")
    library = extras.require("genai_prices", "prices")
    importlib.import_module("genai_prices.data")
    return library


def _by_model(call: Call) -> Iterator[Call]:
    """Splits a call into one part for each model. The one that answered gets terms and fees."""
    steps = (call.billing or _NO_BILLING).other_models
    if not steps:
        yield call
        return
    for step in steps:
        yield replace(call, usage=step.usage, billing=None, answered_by=step.model, asked_for=None)
    rest = excess(call.usage, reduce(summed, (step.usage for step in steps), None))
    if rest is not None or _fees(call):
        yield replace(call, usage=summed(rest, Usage(input=0)))


def _at_own_price(call: Call, price: Price) -> Estimate | None:
    usage = call.usage
    if usage.input is None:
        return None
    dollars = usage.input * price.input + (usage.output or 0) * price.output
    for count, rate in (
        (usage.cache_read, price.cache_read),
        (usage.cache_write, price.cache_write),
    ):
        if count and rate is not None:
            dollars += min(count, usage.input) * (rate - price.input)
    has_extras = _fees(call) or _terms(call) or usage.cache_write_1h
    return Estimate(max(dollars, 0) / 1e6, is_complete=not has_extras)


def _provider_queries(call: Call) -> list[dict[str, str]]:
    """The ways to name the call's provider to genai-prices, the best first.

    The server's address comes first, since one provider's client often calls another's server.
    """
    by_address = [{"provider_api_url": f"https://{call.address}"}] if call.address else []
    if (provider := call.provider) is None or provider == "unknown":
        return [*by_address, {}]
    own_id = next((i for start, i in _PROVIDER_IDS.items() if provider.startswith(start)), provider)
    return [*by_address, {"provider_id": own_id}]


def _names(call: Call) -> list[str]:
    """The model names to look up, the best first.

    The name that was asked for counts only if it is a form of the one that answered.
    """
    answered, asked = call.answered_by, call.asked_for
    if not (answered and asked):
        return list(filter(None, (answered, asked)))
    if _AROUND_A_NAME.sub("", answered.lower()) != _AROUND_A_NAME.sub("", asked.lower()):
        return [answered]
    # On Bedrock, only the request's id says whether the profile is global or regional.
    return [asked, answered] if call.provider == "aws.bedrock" else [answered, asked]


def _counts(usage: Usage) -> dict[str, int | None]:
    return {
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "cache_read_tokens": usage.cache_read,
        "cache_write_tokens": usage.cache_write,
        "cache_write_1h_tokens": usage.cache_write_1h,
        "output_reasoning_tokens": usage.reasoning,
    }


def _units(call: Call) -> dict[str, Any]:
    """The call's units as genai-prices wants them, with each overlap stated even if it is 0."""
    given = (call.billing or _NO_BILLING).units or {}
    units = {unit: count for unit, count in given.items() if unit in foreign.UNITS}
    for modality in foreign.MODALITIES:
        if f"input_{modality}_tokens" in units:
            units.setdefault(f"cache_{modality}_read_tokens", 0)
        if f"output_{modality}_tokens" in units and modality != "text":
            units[f"output_{modality}_reasoning_tokens"] = 0
    if seconds := units.get("input_audio_seconds"):
        units["audio_seconds"] = seconds
    return units


def _fees(call: Call) -> list[str]:
    return [unit for unit in (call.billing or _NO_BILLING).units or () if unit in foreign.FEES]


def _terms(call: Call) -> dict[str, str]:
    """What makes the price differ from the list price, by the table's names."""
    billing = call.billing or _NO_BILLING
    tier = "processing" if billing.service_tier == "batch" else "service_tier"
    terms = {tier: billing.service_tier, "speed": billing.speed, "geo": billing.inference_geo}
    return {term: str(value) for term, value in terms.items() if value not in _AT_LIST_PRICE}


def _without(given: Mapping[str, Any], unwanted: str) -> dict[str, Any]:
    return {key: value for key, value in given.items() if key != unwanted}
