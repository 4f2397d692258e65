"""Which events a sink gets, and how."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any, Literal, get_args

import msgspec

from runspan._core import arguments
from runspan._core.events import Envelope
from runspan._core.events.payload import Tier
from runspan._core.events.stream import NOTE_KINDS, SCOPE_KINDS

Sink = Callable[[Envelope], object]
Detach = Literal["inline", "forget", "join_later"]
FlushOn = Literal["manual", "run_end", "run_end_wait"]

LEVELS: dict[str, int] = {tier: level for level, tier in enumerate(get_args(Tier))}
CAPABILITIES = ("events", "logs", "traces", "metrics")

_KINDS: dict[str, tuple[str, ...]] = {
    **{kind: (f"{kind}.started", f"{kind}.ended") for kind in SCOPE_KINDS},
    **{edge: tuple(f"{kind}.{edge}" for kind in SCOPE_KINDS) for edge in ("started", "ended")},
    "noted": NOTE_KINDS,
    "scored": ("score",),
}
_KINDS |= {kind: (kind,) for group in _KINDS.values() for kind in group}


def expand_kinds(kinds: Iterable[str]) -> frozenset[str]:
    """The envelope kinds that these names cover, such as both ends of a tool for "tool"."""
    names = [kinds] if isinstance(kinds, str) else list(kinds)
    for name in names:
        arguments.one_of("kinds", name, sorted(_KINDS))
    return frozenset(kind for name in names for kind in _KINDS[name])


def is_async(function: Any) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


class Settings(msgspec.Struct, frozen=True):
    """How one sink gets its events. `Telemetry.attach` describes the fields."""

    name: str
    level: int
    sample_rate: float | None
    kinds: frozenset[str] | None
    detach: Detach
    flush_on: FlushOn
    on_handle: Callable[[Any], object] | None
    queue_size: int
    timeout: float


def settings_for(sink: Sink, default_tier: Tier, given: dict[str, Any]) -> Settings:
    """Checks and settles a sink's settings.

    An argument of `attach` beats the sink's member of that name, which beats the default.
    """
    if not callable(sink):
        raise TypeError(f"a sink must be callable with one event, not {type(sink).__name__}")

    def chosen(option: str, default: Any = None) -> Any:
        if given.get(option) is not None:
            return given[option]
        member = getattr(sink, option, None)
        return default if member is None or callable(member) else member

    tier, flush_on = chosen("tier", default_tier), chosen("flush_on", "manual")
    detach = chosen("detach", "forget" if is_async(sink) else "inline")
    sample_rate, on_handle = chosen("sample_rate"), given.get("on_handle")
    queue_size, timeout = given.get("queue_size", 1024), given.get("timeout", 5.0)
    if getattr(sink, "never_sampled", False) is True and sample_rate != 1:
        raise ValueError(f"{type(sink).__name__} is never sampled; remove sample_rate=")
    arguments.one_of("tier", tier, LEVELS)
    arguments.one_of("flush_on", flush_on, get_args(FlushOn))
    arguments.one_of("detach", detach, get_args(Detach))
    arguments.rate("sample_rate", 1 if sample_rate is None else sample_rate)
    arguments.positive("queue_size", queue_size)
    arguments.positive("timeout", timeout)
    for capability in chosen("capabilities", ()):
        arguments.one_of("capabilities", capability, CAPABILITIES)
    if (detach == "join_later") != callable(on_handle):
        raise ValueError('detach="join_later" and on_handle=, a function of a future, go together')
    filters = [
        expand_kinds(k) for k in (chosen("kinds"), getattr(sink, "kinds", None)) if k is not None
    ]
    return Settings(
        name=str(chosen("name") or getattr(sink, "__name__", type(sink).__name__)),
        level=LEVELS[tier],
        sample_rate=sample_rate,
        kinds=frozenset.intersection(*filters) if filters else None,
        detach="forget" if detach == "inline" and is_async(sink) else detach,
        flush_on=flush_on,
        on_handle=on_handle,
        queue_size=queue_size,
        timeout=timeout,
    )
