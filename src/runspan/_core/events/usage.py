"""Token counts and cost."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Annotated, Any

import msgspec
from msgspec.structs import astuple, replace

Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e300)]

_UNNAMED, _BEFORE_FALLBACK = (None, None), (None, "")
_ROUNDING = 1e-9  # Sums of costs differ by this much, according to their order.


class Usage(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Tokens and cost. None is unknown.

    The cache counts are parts of `input`, and `reasoning` is a part of `output`.
    `cache_write_1h` is the part of `cache_write` that is kept for an hour. `cost` is in US dollars.
    """

    input: Count | None = None
    output: Count | None = None
    cache_read: Count | None = None
    cache_write: Count | None = None
    reasoning: Count | None = None
    cost: Amount | None = None
    cache_write_1h: Count | None = None


class ModelUsage(msgspec.Struct, frozen=True):
    """The part of a call's usage that one model spent."""

    model: str
    usage: Usage


class Billing(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a reply says of its price, beside its `Usage`.

    `units` counts tokens by modality and the uses of the provider's own tools, under names such
    as "input_audio_tokens" and "web_searches". `other_models` has the steps that another model
    took than the one that answered, such as an advisor.
    """

    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None
    units: dict[str, Count | Amount] | None = None
    other_models: tuple[ModelUsage, ...] | None = None


def billed_together(earlier: Billing, later: Billing) -> Billing:
    """The billing of two replies to one call."""
    units = Counter(earlier.units) + Counter(later.units)
    steps = (*(earlier.other_models or ()), *(later.other_models or ()))
    return replace(later, units=dict(units) or None, other_models=steps or None)


def usage_in(report: object) -> Usage:
    """The counts of a `UsageReport`, which has the same fields."""
    return Usage(**{field: getattr(report, field) for field in Usage.__struct_fields__})


def add_report(reported: dict[Any, Usage], report: Any) -> None:
    """Adds a `UsageReport` under its provider and model. A cumulative one restates earlier ones."""
    usage, key = usage_in(report), (report.provider, report.model)
    if report.cumulative:
        for restated in list(reported) if key == _UNNAMED else (key, _UNNAMED):
            if restated != _BEFORE_FALLBACK:
                usage = larger(usage, reported.pop(restated, None)) or usage
    reported[key] = summed(reported.get(key), usage) or usage


def after_fallback(reported: dict[Any, Usage]) -> dict[Any, Usage]:
    """The reports to go on from once a substitute model has taken over.

    Everything so far is folded into one entry, which the substitute's running totals never replace.
    """
    return {_BEFORE_FALLBACK: total} if (total := sum_of(reported.values())) else {}


def sum_of(parts: Iterable[Usage | None]) -> Usage | None:
    return reduce(summed, parts, None)


def has_tokens(usage: Usage | None) -> bool:
    return usage is not None and (usage.input is not None or usage.output is not None)


def summed(one: Usage | None, other: Usage | None) -> Usage | None:
    """The sum of each figure. A figure that only one side knows is taken as it is."""
    return _combined(one, other, operator.add) if one and other else one or other


def larger(one: Usage | None, other: Usage | None) -> Usage | None:
    """The larger of each figure. A figure that only one side knows is taken as it is."""
    return _combined(one, other, max) if one and other else one or other


def _combined(one: Usage, other: Usage, combine: Callable[[Any, Any], Any]) -> Usage:
    figures = list(astuple(one))
    for position, figure in enumerate(astuple(other)):
        if figure is not None:
            known = figures[position]
            figures[position] = figure if known is None else combine(known, figure)
    return Usage(*figures)


def excess(whole: Usage | None, part: Usage | None) -> Usage | None:
    """The figures in which `whole` is larger than `part`, each as the difference."""
    if (difference := beyond(whole, part)) is None or whole is None:
        return None
    pairs = zip(astuple(difference), astuple(whole), strict=True)
    more = [value if known and value > _ROUNDING else None for value, known in pairs]
    return Usage(*more) if any(more) else None


def beyond(whole: Usage | None, part: Usage | None) -> Usage | None:
    """`whole` minus `part`, figure by figure, or None if they are equal."""
    if whole is part or whole == part:
        return None
    return _combined(whole, part, operator.sub) if whole and part else whole or part
