"""The rules of tail sampling, and a way to tell every sampler that a trace is wanted."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from math import isfinite
from typing import Protocol
from weakref import WeakSet

from runspan._core import arguments


@dataclass(frozen=True)
class Keep:
    """Sends one destination a share of the ordinary runs, and every run that matters.

    A trace leaves whole if one of runspan's spans in it failed, a run in it did not end as
    "done", a score in it missed its threshold, code in it called `Telemetry.keep`, or it continues
    a run that paused or was kept. Metrics, sinks and other exporters still get every run.

    Args:
        share: the part of all other traces that leaves, from 0 to 1. The draw goes by the session,
            or else by the trace's id, so it is the same in every process.
        slower_than_s: also keeps a run that took longer than this.
        costlier_than: also keeps a run that cost more than this, in dollars.
        hold_s: how long any other trace is held. A later score in this process then sends it,
            unless that score meets a threshold.
    """

    share: float
    _: KW_ONLY
    slower_than_s: float | None = None
    costlier_than: float | None = None
    hold_s: float = 600

    def __post_init__(self) -> None:
        arguments.rate("share", self.share)
        for name in ("slower_than_s", "costlier_than", "hold_s"):
            value = getattr(self, name)
            is_number = isinstance(value, int | float) and not isinstance(value, bool)
            is_left_out = value is None and name != "hold_s"
            if not (is_left_out or (is_number and isfinite(value) and value >= 0)):
                raise ValueError(f"{name}={value!r} is not a number of 0 or more")


def check_keep(keep: object) -> None:
    if not isinstance(keep, Keep | None):
        raise TypeError(f"keep must be a runspan.Keep, such as Keep(0.1), not {keep!r:.40}")


class Sampler(Protocol):
    """A tail sampler, which can be told to send a trace that it holds."""

    def keep(self, trace_id: int) -> None: ...


samplers: WeakSet[Sampler] = WeakSet()


def keep_trace(trace_id: str) -> None:
    """Has every sampler in the process send the trace with this id, in hex."""
    for sampler in list(samplers):
        sampler.keep(int(trace_id, 16))
