"""What the conformance check finds."""

from __future__ import annotations

from typing import NamedTuple

import msgspec


class Problem(msgspec.Struct, frozen=True):
    """One fault. `code` is stable, and no text quotes a span's content. The ids are hex."""

    code: str
    message: str
    remedy: str
    span: str | None = None
    trace_id: str | None = None
    span_id: str | None = None


class Fault(NamedTuple):
    """A problem before it is tied to its span."""

    code: str
    message: str
    remedy: str
