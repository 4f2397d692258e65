"""The Anthropic client: Messages."""

from __future__ import annotations

from typing import Any

from anthropic import _base_client

from runspan.events import Chat, Usage
from runspan.integrations import Host, clients
from runspan.integrations.clients import Api, Fields
from runspan.wire import read

_SAME_NAME = ("max_tokens", "temperature", "top_p", "top_k", "stop_sequences")
_COUNTS = (
    "input_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "output_tokens",
)
_DELTAS = {"text": "text", "thinking": "thinking", "partial_json": "input"}
_PROVIDERS = {"Bedrock": "aws.bedrock", "Vertex": "gcp.vertex_ai"}


def _request(body: Fields) -> tuple[Fields, Fields]:
    fields = {name: body.get(name) for name in _SAME_NAME}
    fields |= {
        "stream": body.get("stream") or None,
        "reasoning_level": read(body, "output_config", "effort"),
    }
    return fields, {
        "input": body.get("messages"),
        "system": body.get("system"),
        "tools": body.get("tools"),
    }


def _usage(usage: Any) -> Usage | None:
    """Anthropic counts the cache apart from the input."""
    fresh, cache_read, cache_write, output = (read(usage, name) for name in _COUNTS)
    if fresh is None:
        return None
    thinking = read(usage, "output_tokens_details", "thinking_tokens")
    return Usage(
        fresh + (cache_read or 0) + (cache_write or 0), output, cache_read, cache_write, thinking
    )


def _reply(message: Any, content: bool) -> Fields:
    blocks = read(message, "content") if content else None
    return {
        "response_id": read(message, "id"),
        "response_model": read(message, "model"),
        "finish_reason": read(message, "stop_reason"),
        "usage": _usage(read(message, "usage")),
        "output": [{"role": "assistant", "content": blocks}] if blocks else None,
    }


class _MessageStream:
    def __init__(self, content: bool) -> None:
        self.complete = False
        self._content = content
        self._message: Fields = {"usage": {}}
        self._blocks: dict[int, tuple[Fields, dict[str, list[str]]]] = {}

    def add(self, event: Any) -> None:
        kind = read(event, "type")
        if kind == "message_start":
            self._message |= {name: read(event, "message", name) for name in ("id", "model")}
            self._count(read(event, "message", "usage"))
        elif kind == "message_delta":
            self._message["stop_reason"], self.complete = read(event, "delta", "stop_reason"), True
            self._count(read(event, "usage"))
        elif kind == "content_block_start" and self._content:
            block = {name: read(event, "content_block", name) for name in ("type", "id", "name")}
            self._blocks[event.index] = block, {}
        elif kind == "content_block_delta" and self._content:
            for source, target in _DELTAS.items():
                if piece := read(event, "delta", source):
                    self._blocks[event.index][1].setdefault(target, []).append(piece)

    def _count(self, usage: Any) -> None:
        """Each event has running totals, of some of the counts."""
        names = (*_COUNTS, "output_tokens_details")
        self._message["usage"] |= {
            name: v for name in names if (v := read(usage, name)) is not None
        }

    def fields(self) -> Fields:
        blocks = [
            block | {name: "".join(texts) for name, texts in pieces.items()}
            for block, pieces in self._blocks.values()
        ]
        return _reply(self._message | {"content": blocks}, self._content)


def _provider(client: Any) -> str:
    return next(
        (name for mark, name in _PROVIDERS.items() if mark in type(client).__name__), "anthropic"
    )


def install(host: Host) -> None:
    apis = {"/v1/messages": Api(Chat, _request, _reply, _MessageStream)}
    clients.install(host, _base_client, apis, _provider)
