"""The keyword arguments of scopes, for type checkers and readers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

from runspan._record.scopes.ref import Ref
from runspan._record.scopes.scope import Scope
from runspan._send.delivery.settings import Sink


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
    """What an agent also takes: its instructions and its tool definitions."""

    system: Any
    tools: Any


class ChatOptions(AgentOptions, total=False):
    """What a chat also takes: the settings of its request."""

    stream: bool | None
    max_tokens: int | None
    temperature: float | None
    top_p: float | None
    top_k: int | None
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
    prompt_name: str | None
    prompt_version: str | None
    service_tier: str | None
    guardrail_id: str | None
