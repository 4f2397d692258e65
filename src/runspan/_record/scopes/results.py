"""What `record` and `end` take on each kind of scope, for type checkers and readers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from runspan._core.events import Billing, Usage
from runspan._core.events.result import Outcome, Reason, TransferMode


class CommonResult(TypedDict, total=False):
    """What every scope records. `error` is an exception, a message, True or False."""

    input: Any
    output: Any
    usage: Usage | None
    finish_reason: str | Sequence[str] | None
    outcome: Outcome | None
    reason: Reason | None
    error: BaseException | str | bool | None
    error_type: str | None
    attributes: Mapping[str, Any] | None


class TaskResult(CommonResult, total=False):
    """What a task also records."""

    cache_hit: bool | None


class AttemptResult(CommonResult, total=False):
    """What an attempt also records."""

    satisfied: bool | None


class WorkflowResult(CommonResult, total=False):
    """What a workflow also records."""

    system: Any
    tools: Any


class DispatchResult(WorkflowResult, total=False):
    """What an agent's run also records."""

    completed: bool | None


class _ModelCallResult(CommonResult, total=False):
    """What a chat and an embeddings call both record."""

    model: str | None
    provider: str | None
    response_id: str | None
    response_model: str | None
    server_address: str | None
    server_port: int | None
    request_id: str | None
    retries: int | None
    cached: bool | None
    billing: Billing | None


class ChatResult(_ModelCallResult, WorkflowResult, total=False):
    """What a chat records."""

    time_to_first_chunk: float | None


class EmbeddingsResult(_ModelCallResult, total=False):
    """What an embeddings call records."""

    dimensions: int | None


class ToolResult(CommonResult, total=False):
    """What a tool call also records."""

    call_id: str | None
    executed_arguments: Any
    transfer_to: str | None
    transfer_mode: TransferMode | None


class Recorded(
    TaskResult, AttemptResult, DispatchResult, ChatResult, EmbeddingsResult, ToolResult, total=False
):
    """The fields of a scope whose kind is not known, such as the current one."""

    cost_source: Literal["reported", "estimated"] | None
