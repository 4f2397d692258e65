"""Amazon Bedrock's Converse, and InvokeModel, whose bodies have each vendor's own shape."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from runspan._core.events import Billing, Chat, Embeddings, Usage
from runspan._core.wire import anthropic, chat_completions
from runspan._core.wire.replies import (
    Accumulator,
    Api,
    Json,
    PartialBlock,
    Reply,
    Request,
    added,
    billing,
    failure,
    first,
    read,
)

METRICS = "amazon-bedrock-invocationMetrics"

# A content block is one key around its fields.
PART_KEYS = {
    "call": "toolUse",
    "response": "toolResult",
    "media": "document",
    "image": "image",
    "video": "video",
    "reasoning_text": "reasoningContent",
}

_EVENTS = ("messageStart", "contentBlockStart", "contentBlockDelta", "messageStop", "metadata")


def request(body: Json) -> Request:
    settings = body.get("inferenceConfig") or {}
    payload = Chat(
        model=body.get("modelId"),
        stream=body.get("stream") or None,
        max_tokens=first(settings, "maxTokens", "max_new_tokens"),
        temperature=settings.get("temperature"),
        top_p=settings.get("topP"),
        top_k=read(body, "additionalModelRequestFields", "top_k"),
        stop_sequences=settings.get("stopSequences"),
        output_type="json" if read(body, "outputConfig", "textFormat") else None,
        guardrail_id=read(body, "guardrailConfig", "guardrailIdentifier"),
    )
    return Request(
        payload=payload,
        input=body.get("messages"),
        system=body.get("system") or None,
        tools=read(body, "toolConfig", "tools"),
    )


def usage_of(usage: Any) -> Usage | None:
    """The tokens of a call. Bedrock counts the cache apart, so it is added to the input."""
    fresh = first(usage, "inputTokens", "inputTokenCount")
    if fresh is None:
        return None
    cache_read = first(usage, "cacheReadInputTokens", "cacheReadInputTokenCount")
    cache_write = first(usage, "cacheWriteInputTokens", "cacheWriteInputTokenCount")
    lifetimes = read(usage, "cacheDetails") or ()
    return Usage(
        input=added(fresh, cache_read, cache_write),
        output=first(usage, "outputTokens", "outputTokenCount"),
        cache_read=cache_read,
        cache_write=cache_write,
        cache_write_1h=added(*(d["inputTokens"] for d in lifetimes if d.get("ttl") == "1h")),
    )


def reply(body: Any) -> Reply:
    message, reason = read(body, "output", "message"), read(body, "stopReason")
    return Reply(
        output=[message] if read(message, "content") else None,
        usage=usage_of(read(body, "usage")),
        billing=billing(
            {"other_charges": int(bool(read(body, "trace", "guardrail")))},
            service_tier=read(body, "serviceTier", "type"),
            speed=read(body, "performanceConfig", "latency"),
        ),
        finish_reason=(reason,) if reason else None,
        response_model=read(body, "trace", "promptRouter", "invokedModelId"),
        **failure(read(body, "error")),
    )


class Stream:
    """Accumulates the events of a Converse stream into one reply body."""

    def __init__(self, content: bool) -> None:
        self.complete = False
        self._content = content
        self._body: Json = {}
        self._blocks: dict[tuple[int, str], PartialBlock] = {}

    def add(self, event: Any) -> bool:
        for kind, fields in event.items():
            if kind in ("contentBlockStart", "contentBlockDelta"):
                pieces = first(fields, "start", "delta") or {}
                for name, piece in pieces.items() if self._content else ():
                    self._keep(fields.get("contentBlockIndex", 0), name, piece)
                return any(pieces.values())
            if kind in ("messageStop", "metadata"):
                self._body |= fields
                self.complete = True
            elif kind.endswith("Exception"):
                self._body["error"] = {"code": kind, "message": read(fields, "message")}
                self.complete = True
        return False

    def _keep(self, index: int, name: str, piece: Any) -> None:
        """Adds a piece to the content block that has this index and name."""
        block = self._blocks.get((index, name)) or self._blocks.setdefault(
            (index, name), PartialBlock()
        )
        if isinstance(piece, list):  # a hosted tool's result
            block.fields.setdefault("content", []).extend(piece)
            return
        for field, value in ({"text": piece} if isinstance(piece, str) else piece).items():
            if field in ("text", "input"):
                block.extend(field, value)
            else:
                block.fields[field] = value

    def body(self) -> Json:
        content = []
        for (_, name), block in self._blocks.items():
            whole = block.whole()
            if name == "reasoningContent":
                whole = {"reasoningText": whole}
            if name != "citation" and whole:
                content.append(whole if name == "text" else {name: whole})
        return self._body | {"output": {"message": {"role": "assistant", "content": content}}}


def _vendor_request(body: Json) -> Request:
    """Reads an InvokeModel body, to which the caller adds the model's and guardrail's ids."""
    asked = _request_by_vendor(body)
    guarded = replace(asked.payload, guardrail_id=body.get("guardrailIdentifier"))
    return replace(asked, payload=guarded)


def _request_by_vendor(body: Json) -> Request:
    if "inferenceConfig" in body or "schemaVersion" in body:
        return request(body)
    named = body | {"model": body.get("modelId")}
    if "anthropic_version" in body:
        return anthropic.request(named)
    prompt = first(body, "prompt", "inputText", "message")
    return chat_completions.request(named | {"prompt": prompt})


def _vendor_reply(body: Any) -> Reply:
    """Reads an InvokeModel reply in any vendor's shape.

    The caller adds `serviceTier`, and Bedrock's own counts under `METRICS`. Those counts are used
    if the vendor gives none.
    """
    if "choices" in body:
        found = chat_completions.reply(body)
    elif "stopReason" in body or "output" in body:
        found = reply(body)
    elif "content" in body:
        found = anthropic.reply(body)
    else:
        found = _text_reply(body)
    if tier := body.get("serviceTier"):
        found = replace(found, billing=replace(found.billing or Billing(), service_tier=tier))
    return found if found.usage else replace(found, usage=usage_of(body.get(METRICS)))


def _text_reply(body: Json) -> Reply:
    """Reads a reply of Llama, Titan, Mistral or Cohere."""
    result = (first(body, "results", "outputs", "generations") or [body])[0]
    reason = first(result, "stop_reason", "completionReason", "finish_reason")
    given = first(body, "prompt_token_count", "inputTextTokenCount")
    made = first(result, "generation_token_count", "tokenCount")
    return Reply(
        output=first(result, "generation", "outputText", "text", "completion"),
        usage=None if given is None or METRICS in body else Usage(input=given, output=made),
        finish_reason=(reason,) if reason else None,
    )


class _VendorStream:
    """Accumulates an InvokeModel stream, whose first event shows the vendor's shape."""

    def __init__(self, content: bool) -> None:
        self.complete = False
        self._content = content
        self._vendor: Accumulator | None = None
        self._rest = PartialBlock()

    def add(self, event: Any) -> bool:
        if self._vendor is None:
            if "choices" in event:
                self._vendor = chat_completions.Stream(self._content)
            elif event.get("type") == "message_start":
                self._vendor = anthropic.Stream(self._content)
            elif not event.keys().isdisjoint(_EVENTS):
                self._vendor = Stream(self._content)
        if METRICS in event:
            self._rest.fields[METRICS], self.complete = event[METRICS], True
        if self._vendor is not None:
            has_output = self._vendor.add(event)
            self.complete |= self._vendor.complete
            return has_output
        piece = _text_reply(event)
        self._rest.extend("text", self._content and piece.output)
        if piece.finish_reason:
            self._rest.fields["stop_reason"], self.complete = piece.finish_reason[0], True
        return bool(piece.output)

    def body(self) -> Any:
        return self._rest.whole() | (self._vendor.body() if self._vendor else {})


def _embeddings_request(body: Json) -> Request:
    payload = Embeddings(model=body.get("modelId"))
    return Request(payload=payload, input=first(body, "inputText", "texts"))


def _embeddings_reply(body: Any) -> Reply:
    vectors = body.get("embeddings")
    vectors = next(iter(vectors.values())) if isinstance(vectors, dict) else vectors
    vector = body.get("embedding") or (vectors[0] if vectors else ())
    tokens = body.get("inputTextTokenCount", read(body, METRICS, "inputTokenCount"))
    return Reply(
        usage=None if tokens is None else Usage(input=tokens),
        dimensions=len(read(vector, "embedding") or vector) or None,
    )


CONVERSE = Api(request=request, reply=reply, stream=Stream)
INVOKE_MODEL = Api(request=_vendor_request, reply=_vendor_reply, stream=_VendorStream)
INVOKE_MODEL_EMBEDDINGS = Api(request=_embeddings_request, reply=_embeddings_reply)
