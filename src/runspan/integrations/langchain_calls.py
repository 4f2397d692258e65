"""Reads LangChain's model calls and documents."""

from __future__ import annotations

from typing import Any

from runspan.events import Chat, Usage
from runspan.wire import read

_PROVIDERS = {
    "azure": "azure.ai.openai",
    "amazon_bedrock": "aws.bedrock",
    "google_genai": "gcp.gemini",
    "google_vertexai": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}


def request(metadata: dict[str, Any], parameters: dict[str, Any]) -> Chat:
    provider, stop = metadata.get("ls_provider"), metadata.get("ls_stop")
    return Chat(
        metadata.get("ls_model_name") or parameters.get("model") or parameters.get("model_name"),
        _PROVIDERS.get(provider or "", provider),
        max_tokens=metadata.get("ls_max_tokens"),
        temperature=metadata.get("ls_temperature"),
        top_p=parameters.get("top_p"),
        stop_sequences=(stop,) if isinstance(stop, str) else stop,
        seed=parameters.get("seed"),
    )


def reply(result: Any, content: bool) -> dict[str, Any]:
    """Of an `LLMResult`. Every choice of a call repeats its usage."""
    choices = [choice for choices in result.generations for choice in choices]
    if not choices:
        return {}
    messages = [getattr(choice, "message", None) for choice in choices]
    details = [
        {**(choice.generation_info or {}), **(read(message, "response_metadata") or {})}
        for choice, message in zip(choices, messages, strict=True)
    ]
    reasons = [found.get("finish_reason") or found.get("stop_reason") for found in details]
    overall = (result.llm_output or {}) | details[0]
    said = [
        message or {"role": "assistant", "content": choice.text}
        for choice, message in zip(choices if content else (), messages, strict=False)
    ]
    return {
        "response_id": overall.get("id"),
        "response_model": overall.get("model_name") or overall.get("model"),
        "finish_reason": tuple(filter(None, reasons)) or None,
        "usage": _usage(read(messages[0], "usage_metadata"), overall.get("token_usage")),
        "output": said or None,
    }


def _usage(usage: Any, older: Any) -> Usage | None:
    if not usage:
        return (
            Usage(read(older, "prompt_tokens"), read(older, "completion_tokens")) if older else None
        )
    return Usage(
        usage.get("input_tokens"),
        usage.get("output_tokens"),
        read(usage, "input_token_details", "cache_read"),
        read(usage, "input_token_details", "cache_creation"),
        read(usage, "output_token_details", "reasoning"),
    )


def documents(found: Any) -> list[dict[str, Any]]:
    return [{"id": read(item, "id"), "content": read(item, "page_content")} for item in found]
