"""Reads the requests, replies and streams of Anthropic's Messages API."""

from __future__ import annotations

from functools import reduce
from typing import Any

from runspan._core.events import Billing, Chat, Usage
from runspan._core.events.usage import larger, summed
from runspan._core.wire.replies import (
    Api,
    Json,
    PartialBlock,
    Reply,
    Request,
    added,
    billing,
    failure,
    read,
)

# The types of its content blocks, under the sort of part that each is.
PART_TYPES = {
    "call": "tool_use",
    "response": "tool_result",
    "server_call": "server_tool_use mcp_tool_use",
    "reasoning": "thinking",
    "media": "image document",
}

_DELTAS = {"text": "text", "thinking": "thinking", "partial_json": "input", "content": "content"}
_USAGE = (
    "input_tokens",
    "output_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "cache_creation",
    "output_tokens_details",
    "iterations",
    "server_tool_use",
    "service_tier",
    "speed",
    "inference_geo",
)


def request(body: Json) -> Request:
    wanted = read(body, "output_config", "format") or body.get("output_format")
    payload = Chat(
        model=body.get("model"),
        stream=body.get("stream") or None,
        max_tokens=body.get("max_tokens"),
        temperature=body.get("temperature"),
        top_p=body.get("top_p"),
        top_k=body.get("top_k"),
        stop_sequences=body.get("stop_sequences"),
        output_type="json" if wanted else None,
        reasoning_level=read(body, "output_config", "effort"),
    )
    return Request(
        payload=payload,
        input=body.get("messages") or body.get("prompt"),
        system=body.get("system"),
        tools=body.get("tools"),
    )


def usage_of(usage: Any) -> Usage | None:
    """The tokens of a whole call, including steps such as a compaction or an advisor's answer.

    Anthropic's top-level figures leave those steps out.
    """
    steps = map(_counts, read(usage, "iterations") or ())
    return larger(_counts(usage), reduce(summed, steps, None))


def _counts(usage: Any) -> Usage | None:
    """The tokens of one step. Anthropic counts the cache apart, so it is added to the input."""
    fresh, output = read(usage, "input_tokens"), read(usage, "output_tokens")
    if fresh is None and output is None:
        return None
    cache_read = read(usage, "cache_read_input_tokens")
    for_an_hour = read(usage, "cache_creation", "ephemeral_1h_input_tokens")
    by_lifetime = added(for_an_hour, read(usage, "cache_creation", "ephemeral_5m_input_tokens"))
    cache_write = read(usage, "cache_creation_input_tokens") or by_lifetime
    return Usage(
        input=added(fresh, cache_read, cache_write),
        output=output,
        cache_read=cache_read,
        cache_write=cache_write,
        cache_write_1h=for_an_hour or None,
        reasoning=read(usage, "output_tokens_details", "thinking_tokens"),
    )


def _billing_of(body: Any) -> Billing | None:
    """What the reply says about its price, such as its uses of hosted tools.

    A fetch from the web costs only its tokens. Code that the provider runs costs its time.
    """
    usage, blocks = read(body, "usage"), read(body, "content") or ()
    hosted = [read(block, "name") for block in blocks if read(block, "type") == "server_tool_use"]
    steps = [(read(step, "model"), _counts(step)) for step in read(usage, "iterations") or ()]
    return billing(
        {
            "web_searches": read(usage, "server_tool_use", "web_search_requests"),
            "code_executions": sum(str(name).endswith("code_execution") for name in hosted),
        },
        steps=[step for step in steps if step[0] != read(body, "model")],
        service_tier=read(usage, "service_tier"),
        speed=read(usage, "speed"),
        inference_geo=read(usage, "inference_geo"),
    )


def reply(body: Any) -> Reply:
    blocks, reason = read(body, "content") or read(body, "completion"), read(body, "stop_reason")
    return Reply(
        output=[{"role": "assistant", "content": blocks}] if blocks else None,
        usage=usage_of(read(body, "usage")),
        billing=_billing_of(body),
        finish_reason=(reason,) if reason else None,
        response_id=read(body, "id"),
        response_model=read(body, "model"),
        **failure(read(body, "error")),
    )


class Stream:
    """Accumulates the events of a Messages stream into one reply body."""

    def __init__(self, content: bool) -> None:
        self.complete = False
        self._content = content
        self._body: Json = {"usage": {}}
        self._blocks: dict[int, PartialBlock] = {}

    def add(self, event: Any) -> bool:
        kind, index = read(event, "type"), read(event, "index")
        if kind == "content_block_delta":
            delta = read(event, "delta")
            if self._content and index in self._blocks:
                for source, target in _DELTAS.items():
                    if piece := read(delta, source):
                        self._blocks[index].extend(target, piece)
            return not read(delta, "signature")
        if kind == "content_block_start":
            block = read(event, "content_block")
            if self._content or read(block, "type") == "server_tool_use":
                self._blocks[index] = PartialBlock(dict(block))
            return read(block, "type") not in ("text", "thinking")
        if kind == "message_start":
            self._body |= {name: read(event, "message", name) for name in ("id", "model")}
            self._count(read(event, "message", "usage"))
        elif kind == "message_delta":
            self._body["stop_reason"] = read(event, "delta", "stop_reason")
            self._count(read(event, "usage"))
        elif kind == "error":
            self._body["error"] = read(event, "error")
        self.complete |= kind in ("message_delta", "message_stop", "error")
        return False

    def _count(self, usage: Any) -> None:
        """Updates the usage from an event.

        Each event has running totals, of some of the counts. Some hosts fill the rest with 0.
        """
        known = self._body["usage"]
        for name in _USAGE:
            if (value := read(usage, name)) is not None and (value or name not in known):
                known[name] = value

    def body(self) -> Json:
        return self._body | {"content": [block.whole() for block in self._blocks.values()]}


MESSAGES = Api(request=request, reply=reply, stream=Stream)
