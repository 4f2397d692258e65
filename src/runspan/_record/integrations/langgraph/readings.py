"""Reads LangChain's model calls, states and tool messages."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from langchain_core.messages import ToolMessage
from msgspec.structs import replace

from runspan._core import wire
from runspan._core.events import Billing, Start, Usage
from runspan._core.wire import read
from runspan._record.integrations.langgraph.graphs import is_a

_FINISH_REASONS = ("finish_reason", "stop_reason", "stopReason", "done_reason")
_OWN_TAGS = ("graph:step:", "seq:step:", "langsmith:", "map:key:")


def request(metadata: dict[str, Any], parameters: dict[str, Any], prompt: dict[str, Any]) -> Start:
    """The payload for a model call, from LangChain's metadata and parameters.

    `prompt` is the metadata of the template that came before the call.
    """
    stop, model = metadata.get("ls_stop"), parameters.get("model") or parameters.get("model_name")
    stated = {
        "model": metadata.get("ls_model_name") or model,
        "provider": wire.provider_name(metadata.get("ls_provider")),
        "max_tokens": metadata.get("ls_max_tokens"),
        "temperature": metadata.get("ls_temperature"),
        "stop_sequences": (stop,) if isinstance(stop, str) else stop,
        "prompt_name": prompt.get("lc_hub_repo"),
        "prompt_version": prompt.get("lc_hub_commit_hash"),
    }
    sent = wire.CHAT_COMPLETIONS.request(parameters).payload  # Most classes use OpenAI's names.
    return replace(sent, **{field: value for field, value in stated.items() if value is not None})


def reply(result: Any, latest_usage: Any) -> dict[str, Any]:
    """The fields to record from an `LLMResult`. Every choice repeats the whole call's usage."""
    choices = [choice for choices in result.generations for choice in choices]
    if not choices:
        return {}
    messages = [getattr(choice, "message", None) for choice in choices]
    details = [
        {**(choice.generation_info or {}), **(read(message, "response_metadata") or {})}
        for choice, message in zip(choices, messages, strict=True)
    ]
    overall = (result.llm_output or {}) | details[0]
    usage = latest_usage or read(messages[0], "usage_metadata")
    cached = read(usage, "total_cost") == 0  # That is how LangChain marks it.
    return {
        "response_id": overall.get("id"),
        "response_model": overall.get("model_name") or overall.get("model"),
        "finish_reason": tuple(filter(None, map(_finish_reason, details, messages))) or None,
        "usage": _usage(usage, overall),
        "billing": _billing(overall),
        "cached": cached or None,
        "output": [
            message or {"role": "assistant", "content": choice.text}
            for choice, message in zip(choices, messages, strict=True)
        ],
    }


def _finish_reason(details: dict[str, Any], message: Any) -> str | None:
    reason = next(filter(None, map(details.get, _FINISH_REASONS)), None)
    if reason in (None, "incomplete"):
        asks = [{"type": "function_call"}] if read(message, "tool_calls") else []
        found = wire.RESPONSES.reply({**details, "output": asks}).finish_reason
        return found[0] if found else None
    # Chunks are merged by joining their texts, so a reason that came twice is doubled.
    reason = str(reason)
    return reason[: (reason * 2).find(reason, 1)].lower()


def _usage(usage: Any, overall: dict[str, Any]) -> Usage | None:
    """The call's tokens, from the provider's own figures where LangChain has kept them."""
    raw = overall.get("usage")
    if read(raw, "cache_creation") or read(raw, "iterations"):
        return wire.MESSAGES.reply({"usage": raw}).usage
    if (
        own := wire.CHAT_COMPLETIONS.reply({"usage": overall.get("token_usage")}).usage
    ) or not usage:
        return own
    given, made = usage.get("input_token_details") or {}, usage.get("output_token_details") or {}
    return Usage(
        input=usage.get("input_tokens"),
        output=usage.get("output_tokens"),
        cache_read=_part(given, "cache_read"),
        cache_write=_part(given, "cache_creation")
        or _part(given, "m_input_tokens", "h_input_tokens"),
        cache_write_1h=given.get("ephemeral_1h_input_tokens") or None,
        reasoning=_part(made, "reasoning"),
    )


def _billing(overall: dict[str, Any]) -> Billing | None:
    if "stop_reason" in overall:
        return wire.MESSAGES.reply({name: overall.get(name) for name in ("usage", "model")}).billing
    body = {"usage": overall.get("token_usage"), "service_tier": overall.get("service_tier")}
    return wire.CHAT_COMPLETIONS.reply(body).billing


def _part(details: dict[str, Any], *endings: str) -> int | None:
    """The sum of the counts whose names end so. A tier may come first: `priority_cache_read`."""
    found = [count for name, count in details.items() if name.endswith(endings) and count]
    return sum(found) if found else None


def documents(found: Any) -> list[dict[str, Any]]:
    return [{"id": read(item, "id"), "content": read(item, "page_content")} for item in found]


def tags(given: Any) -> dict[str, Any] | None:
    """The attribute for the user's tags, without those that LangChain adds."""
    own = [tag for tag in given or () if not str(tag).startswith(_OWN_TAGS)]
    return {"runspan.tags": own} if own else None


def conversation(state: Any) -> Any:
    """A state's messages, if it has some, and otherwise the state."""
    return (state.get("messages") if isinstance(state, dict) else None) or state


def tool_messages(value: Any) -> Iterator[ToolMessage]:
    """The tool messages in what a tool or a node returned."""
    for item in value if isinstance(value, list) else [value]:
        update = item.update if is_a(item, "types", "Command") else item
        if isinstance(update, ToolMessage):
            yield update
        elif isinstance(update, dict) and isinstance(listed := update.get("messages"), list):
            yield from (message for message in listed if isinstance(message, ToolMessage))


def is_refusal(message: ToolMessage) -> bool:
    """Whether the message stands for a call that a person refused."""
    return "hitl_interrupt_decision" in f"{message.additional_kwargs}{message.response_metadata}"
