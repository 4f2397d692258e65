"""Token counts and cost."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from msgspec.structs import astuple

Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e300)]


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


def usage_in(report: object) -> Usage:
    """The counts of a `UsageReport`, which has the same fields."""
    return Usage(**{field: getattr(report, field) for field in Usage.__struct_fields__})


def has_tokens(usage: Usage | None) -> bool:
    return usage is not None and (usage.input is not None or usage.output is not None)


def summed(one: Usage | None, other: Usage | None) -> Usage | None:
    return _combined(one, other, operator.add) if one and other else one or other


def larger(one: Usage | None, other: Usage | None) -> Usage | None:
    return _combined(one, other, max) if one and other else one or other


def _combined(one: Usage, other: Usage, combine: Callable[[Any, Any], Any]) -> Usage:
    pairs = zip(astuple(one), astuple(other), strict=True)
    return Usage(*[b if a is None else a if b is None else combine(a, b) for a, b in pairs])


def beyond(whole: Usage | None, part: Usage | None) -> Usage | None:
    """What `whole` has that `part` does not account for."""
    if whole is part or whole == part:
        return None
    return _combined(whole, part, operator.sub) if whole and part else whole or part
