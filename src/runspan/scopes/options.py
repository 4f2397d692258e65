"""The keyword arguments of scopes, for type checkers and readers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from runspan.delivery.settings import Sink
from runspan.events import Usage
from runspan.events.scopes import Outcome, Reason
from runspan.scopes.ref import Ref

if TYPE_CHECKING:
    from runspan.scopes.scope import Scope


class Options(TypedDict, total=False):
    """What every scope takes. `labels`, `sinks` and the last three reach all beneath it."""

    input: Any
    parent: Scope | Ref | str | Mapping[str, str] | None
    attributes: Mapping[str, Any] | None
    labels: Mapping[str, Any] | None
    sinks: Iterable[Sink] | None
    session: str | None
    principal: str | None
    tenant: str | None


class AgentOptions(Options, total=False):
    system: Any
    tools: Any


class ChatOptions(AgentOptions, total=False):
    stream: bool | None
    max_tokens: int | None
    temperature: float | None
    top_p: float | None
    top_k: float | None
    frequency_penalty: float | None
    presence_penalty: float | None
    stop_sequences: Sequence[str] | None
    seed: int | None
    choice_count: int | None
    output_type: str | None
    reasoning_level: str | None
    previous_response_id: str | None
    server_address: str | None
    server_port: int | None


class Recorded(TypedDict, total=False):
    """What `record` and `end` take. `error` is an exception, a message, True or False."""

    input: Any
    output: Any
    usage: Usage | None
    finish_reason: str | Sequence[str] | None
    outcome: Outcome | None
    reason: Reason | None
    error: BaseException | str | bool | None
    error_type: str | None
    attributes: Mapping[str, Any] | None
    cache_hit: bool | None  # task
    satisfied: bool | None  # attempt
    completed: bool | None  # dispatch
    system: Any  # dispatch, chat
    tools: Any
    model: str | None  # chat, embeddings
    provider: str | None
    response_id: str | None
    response_model: str | None
    dimensions: int | None  # embeddings
    call_id: str | None  # tool
    executed_arguments: Any
