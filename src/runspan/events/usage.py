"""Token counts and cost."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from msgspec.structs import astuple

Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e300)]


class Usage(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Cache counts are parts of `input`, and `reasoning` is part of `output`. None is unknown."""

    input: Count | None = None
    output: Count | None = None
    cache_read: Count | None = None
    cache_write: Count | None = None
    reasoning: Count | None = None
    cost: Amount | None = None


def summed(one: Usage | None, other: Usage | None) -> Usage | None:
    return _combined(one, other, lambda a, b: a + b)


def larger(one: Usage | None, other: Usage | None) -> Usage | None:
    return _combined(one, other, max)


def _combined(
    one: Usage | None, other: Usage | None, combine: Callable[[Any, Any], Any]
) -> Usage | None:
    if one is None or other is None:
        return one or other
    pairs = zip(astuple(one), astuple(other), strict=True)
    return Usage(*[b if a is None else a if b is None else combine(a, b) for a, b in pairs])
