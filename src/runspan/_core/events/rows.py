"""Rows that give an evaluator structure. The application supplies them; runspan judges nothing."""

from __future__ import annotations

from typing import Any, Literal

import msgspec

from runspan._core.events.payload import Payload
from runspan._core.events.usage import Count


class Coverage(Payload, frozen=True):
    """What a tool searched, so that "nothing found" can be weighed."""

    absent: bool | None = None
    checked: Count | None = None
    not_checked: Count | None = None
    cannot_cover: Count | None = None
    try_instead: str | None = None
    try_instead_unknown: bool | None = None
    call_id: str | None = None


class Evidence(Payload, frozen=True):
    """Whether the values in an answer occur in tool results."""

    gated = {"unsupported_values": "content"}
    mode: Literal["record", "revise", "block"] | None = None
    action: Literal["grounded", "revision_asked", "flagged", "refused"] | None = None
    candidates: Count | None = None
    looked_up: Count | None = None
    unsupported: Count | None = None
    after_revision: bool | None = None
    truncated: bool | None = None
    unsupported_values: Any = None


class Finding(Payload, frozen=True):
    """How the model rates an earlier tool result."""

    standing: Literal["fact", "open", "noise", "ruled_out"] | None = None
    call_id: str | None = None
    declared_on: Literal["tool_call", "answer"] | None = None
    assertions: Count | None = None
    conflicts: Count | None = None
    agrees: bool | None = None
    unknown_id: bool | None = None


class Condition(msgspec.Struct, frozen=True):
    """What a rule tested, without the values."""

    field: str
    operator: str


class Decision(Payload, frozen=True):
    """Which branch was taken, by which rule. `state` and `answers` reach firehose sinks only."""

    gated = dict.fromkeys(("rationale", "state", "answers"), "content")
    stage: str | None = None
    chosen: str | None = None
    default: str | bool | None = None
    rule_label: str | None = None
    rule_index: Count | None = None
    rules_evaluated: Count | None = None
    conditions: tuple[Condition, ...] | None = None
    provider: str | None = None
    model: str | None = None
    confidence: float | None = None
    rationale: Any = None
    state: Any = None
    answers: Any = None


class Issue(msgspec.Struct, frozen=True):
    """One place where arguments broke a schema: the types, without the values."""

    path: str
    expected: str
    received: str


class Validation(Payload, frozen=True):
    """Tool arguments that broke the schema."""

    tool: str | None = None
    call_id: str | None = None
    enforced: bool | None = None
    issue_count: Count | None = None
    issues: tuple[Issue, ...] | None = None


class Check(Payload, frozen=True):
    """How often a checker ran. Rows with one name and stage add up.

    `synthetic` counts self-tests, which the other counts leave out.
    """

    name: str
    stage: str | None = None
    checked: Count | None = None
    findings: Count | None = None
    not_applicable: Count | None = None
    unreachable: Count | None = None
    synthetic: Count | None = None


Row = Coverage | Evidence | Finding | Decision | Validation | Check
