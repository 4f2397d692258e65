"""What a reader of events is told beside each event: where it happened, and what it counted."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from typing import Any

import msgspec

from runspan._core.events.kinds import Kind
from runspan._core.events.usage import Usage

RECENT_RUNS = 1024


class Identity(msgspec.Struct, frozen=True):
    """The session, user and tenant that a scope belongs to.

    `conversation_id` is the session's id as it is exported, hashed or raw. `session_hash` is always
    the hash, and is what a ref token carries.
    """

    conversation_id: str | None = None
    session_hash: str | None = None
    principal: str | None = None
    tenant: str | None = None


ANONYMOUS = Identity()


class Place(msgspec.Struct, frozen=True, gc=False):
    """Where a scope is. Ids are hex, and empty until its span has begun.

    `kind` is None for a span of which only the ids are known.
    """

    kind: Kind | None
    run_id: str
    name: str | None = None
    source: str = ""
    identity: Identity = ANONYMOUS
    labels: dict[str, Any] | None = None
    agent: str | None = None  # the name of the nearest dispatch above
    root: bool = False  # whether it is the top of its run in this process
    new_identity: bool = False  # whether its identity is not simply its parent's
    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str | None = None
    sampled: bool = True
    opened_with: int = 0  # how many attributes its span began with


class Counts(msgspec.Struct, frozen=True, gc=False):
    """What was counted in a scope while it was open. A replay counts the same again."""

    states_tokens: bool = False  # whether this span is the one to have `gen_ai.usage.*`
    beneath: Usage | None = None  # the part of the total that other scopes have counted
    remainder: Usage | None = None  # the part that needs a span of its own, since none states it
    model_calls: int = 0
    tool_calls: int = 0
    omitted_events: int = 0
    findings: Mapping[str | None, int] | None = None


NOTHING_COUNTED = Counts()


def is_in_sample(run_id: str, rate: float) -> bool:
    """Whether sampling at `rate` keeps the run.

    The answer depends on the run's id alone, so every process and sink agrees on it.
    """
    return rate >= 1 or zlib.crc32(run_id.encode()) < rate * 2**32
