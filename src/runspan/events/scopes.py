"""The payloads that start each kind of scope, and the one that ends any of them."""

from __future__ import annotations

from typing import Any, Literal

from runspan.events.payload import Payload
from runspan.events.usage import Amount, Count, Usage

Outcome = Literal["done", "failed", "cancelled", "skipped", "rejected", "paused", "abandoned"]
Reason = Literal[
    "error", "deadline", "max_attempts", "budget_exceeded", "quota", "preflight_failed", "guard"
]


class Workflow(Payload, frozen=True):
    """A whole job."""

    tier = "minimal"
    name: str | None = None
    description: str | None = None


class Task(Payload, frozen=True):
    """One step of a job."""

    tier = "minimal"
    name: str | None = None


class Attempt(Payload, frozen=True):
    """One try. With no `number`, it is numbered from 1 within its parent."""

    tier = "minimal"
    number: Count | None = None


class Dispatch(Payload, frozen=True):
    """One run of one agent."""

    tier = "minimal"
    name: str | None = None
    description: str | None = None
    model: str | None = None
    provider: str | None = None


class Turn(Payload, frozen=True):
    """One model step with its tool calls, numbered like attempts."""

    number: Count | None = None


class Chat(Payload, frozen=True):
    """One model call."""

    model: str | None = None
    provider: str | None = None
    stream: bool | None = None
    max_tokens: Count | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: float | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    stop_sequences: tuple[str, ...] | None = None
    seed: int | None = None
    choice_count: Count | None = None
    output_type: str | None = None
    reasoning_level: str | None = None
    previous_response_id: str | None = None
    server_address: str | None = None
    server_port: Count | None = None


class Tool(Payload, frozen=True):
    """One tool call."""

    name: str | None = None
    call_id: str | None = None
    type: str | None = None
    description: str | None = None
    code_runner: bool | None = None


class Embeddings(Payload, frozen=True):
    """One call to an embedding model."""

    model: str | None = None
    provider: str | None = None
    encoding_formats: tuple[str, ...] | None = None
    server_address: str | None = None
    server_port: Count | None = None


class Retrieval(Payload, frozen=True):
    """One search of a data source."""

    source: str | None = None
    top_k: Count | None = None


class Operation(Payload, frozen=True):
    """Work that calls no model. Its name is a fixed dotted word, never a path or an id."""

    name: str | None = None


Start = (
    Workflow | Task | Attempt | Dispatch | Turn | Chat | Tool | Embeddings | Retrieval | Operation
)


class Result(Payload, frozen=True):
    """How a scope ended.

    `usage` is the scope's own figure, and runspan fills in `total`. A tool's arguments are
    published in `input`, as is any input that was not known at the start.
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
