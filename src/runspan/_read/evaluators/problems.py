"""What the conformance check finds."""

from __future__ import annotations

from typing import NamedTuple

import msgspec


class Problem(msgspec.Struct, frozen=True):
    """One fault that `check` found.

    `code` names the kind of fault and is stable, `message` describes it, and `remedy` says what to
    do. `span` is the span's name, and the ids are hex. No text quotes a span's content.
    """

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
