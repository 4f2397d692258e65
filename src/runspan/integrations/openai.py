"""The OpenAI client: Chat Completions, Responses and embeddings."""

from __future__ import annotations

from typing import Any

from openai import _base_client

from runspan.events import Chat, Embeddings
from runspan.integrations import Host, clients
from runspan.integrations import openai_replies as replies
from runspan.integrations.clients import Api, Fields
from runspan.wire import read

_SAME_NAME = (
    "temperature",
    "top_p",
    "frequency_penalty",
    "presence_penalty",
    "seed",
    "previous_response_id",
)
_LENGTHS = ("max_completion_tokens", "max_output_tokens", "max_tokens")
_OUTPUT_TYPES: dict[Any, str] = {"json_object": "json", "json_schema": "json", "text": "text"}


def _chat(body: Fields) -> tuple[Fields, Fields]:
    stop = body.get("stop")
    wanted = read(body, "response_format", "type") or read(body, "text", "format", "type")
    fields = {name: body.get(name) for name in _SAME_NAME} | {
        "stream": body.get("stream") or None,
        "max_tokens": next(filter(None, map(body.get, _LENGTHS)), None),
        "stop_sequences": (stop,) if isinstance(stop, str) else stop,
        "choice_count": None if body.get("n") == 1 else body.get("n"),
        "output_type": _OUTPUT_TYPES.get(wanted),
        "reasoning_level": body.get("reasoning_effort") or read(body, "reasoning", "effort"),
    }
    given = body.get("messages") or body.get("input")
    return fields, {"input": given, "system": body.get("instructions"), "tools": body.get("tools")}


def _embeddings(body: Fields) -> tuple[Fields, Fields]:
    encoding = body.get("encoding_format")
    return {"encoding_formats": (encoding,) if encoding else None}, {"input": body.get("input")}


_APIS = {
    "/chat/completions": Api(Chat, _chat, replies.of_completion, replies.CompletionStream),
    "/responses": Api(Chat, _chat, replies.of_response, replies.ResponseStream),
    "/embeddings": Api(Embeddings, _embeddings, replies.of_embeddings),
}


def _provider(client: Any) -> str:
    return "azure.ai.openai" if "Azure" in type(client).__name__ else "openai"


def install(host: Host) -> None:
    clients.install(host, _base_client, _APIS, _provider)
