"""The payload that ends a scope of any kind."""

from __future__ import annotations

from typing import Any, Literal

from runspan._core.events.payload import Payload
from runspan._core.events.usage import Amount, Billing, Count, Usage

Outcome = Literal["done", "failed", "cancelled", "skipped", "rejected", "paused", "abandoned"]
Reason = Literal[
    "error", "deadline", "max_attempts", "budget_exceeded", "quota", "preflight_failed", "guard"
]
TransferMode = Literal["return_to_caller", "pass_control"]


class Result(Payload, frozen=True):
    """How a scope ended.

    `usage` is the scope's own figure. runspan fills in `total`, which includes the scopes
    beneath, and sets `usage_complete` or `cost_complete` to False if the total lacks a part.
    `counted_elsewhere` says that another library's span states these tokens. A tool's arguments
    are published in `input`, as is any input that was not known at the start.
    """

    gated = dict.fromkeys(
        ("input", "output", "system", "tools", "error_message", "stacktrace"), "content"
    )
    outcome: Outcome = "done"
    reason: Reason | None = None
    input: Any = None
    output: Any = None
    system: Any = None
    tools: Any = None
    executed_arguments: Any = None
    usage: Usage | None = None
    total: Usage | None = None
    error_type: str | None = None
    error_message: Any = None
    stacktrace: Any = None
    attributes: dict[str, Any] | None = None
    finish_reason: str | tuple[str, ...] | None = None
    satisfied: bool | None = None
    completed: bool | None = None
    cache_hit: bool | None = None
    call_id: str | None = None
    model: str | None = None
    provider: str | None = None
    response_id: str | None = None
    response_model: str | None = None
    time_to_first_chunk: Amount | None = None
    dimensions: Count | None = None
    warning_repeats: Count | None = None
    server_address: str | None = None
    server_port: Count | None = None
    request_id: str | None = None
    retries: Count | None = None
    cached: bool | None = None
    transfer_to: str | None = None
    transfer_mode: TransferMode | None = None
    usage_complete: bool | None = None
    cost_complete: bool | None = None
    cost_source: Literal["reported", "estimated"] | None = None
    counted_elsewhere: bool | None = None
    billing: Billing | None = None
