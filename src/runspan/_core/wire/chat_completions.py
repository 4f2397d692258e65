"""Reads OpenAI's Chat Completions and Embeddings, also as other providers imitate them."""

from __future__ import annotations

from functools import partial
from typing import Any

from runspan._core.events import Billing, Chat, Embeddings, Usage
from runspan._core.wire.replies import (
    Api,
    Json,
    PartialBlock,
    Reply,
    Request,
    billing,
    failure,
    first,
    read,
)
from runspan._core.wire.stored import fields_of, text_of

# The types of its content parts, under the sort of part that each is.
PART_TYPES = {"text": "text refusal", "media": "image_url input_audio file"}

_OUTPUT_TYPES: dict[Any, str] = {"json_object": "json", "json_schema": "json", "text": "text"}
_TICKS_PER_DOLLAR = 10**10
_MODALITIES = {f"{modality}_tokens": modality for modality in ("text", "image", "audio", "video")}
_TEXTS = ("refusal", "reasoning_content", "reasoning")
_OUTPUT = ("content", *_TEXTS, "tool_calls", "function_call", "audio", "executed_tools")


def request(body: Json) -> Request:
    """Reads a request, also of Responses and the older Completions, which use the same names."""
    stop = body.get("stop")
    wanted = read(body, "response_format", "type") or read(body, "text", "format", "type")
    speaks = "audio" in (body.get("modalities") or ())
    effort = body.get("reasoning_effort") or read(body, "reasoning", "effort")
    payload = Chat(
        model=body.get("model"),
        stream=body.get("stream") or None,
        max_tokens=first(body, "max_completion_tokens", "max_output_tokens", "max_tokens"),
        temperature=body.get("temperature"),
        top_p=body.get("top_p"),
        top_k=body.get("top_k"),
        frequency_penalty=body.get("frequency_penalty"),
        presence_penalty=body.get("presence_penalty"),
        stop_sequences=(stop,) if isinstance(stop, str) else stop,
        seed=body.get("seed"),
        choice_count=None if body.get("n") == 1 else body.get("n"),
        output_type="speech" if speaks else _OUTPUT_TYPES.get(text_of(wanted)),
        reasoning_level=effort if isinstance(effort, str) else None,
        previous_response_id=body.get("previous_response_id"),
        prompt_name=read(body, "prompt", "id"),
        prompt_version=read(body, "prompt", "version"),
        service_tier=None if body.get("service_tier") == "auto" else body.get("service_tier"),
    )
    prompt = None if payload.prompt_name else body.get("prompt")
    return Request(
        payload=payload,
        input=body.get("messages") or body.get("input") or prompt,
        system=body.get("instructions"),
        tools=body.get("tools") or body.get("functions"),
    )


def usage_of(usage: Any) -> Usage | None:
    """The tokens and cost in a `usage` object of Chat Completions or of Responses."""
    usage = fields_of(usage) or usage  # A pydantic model is slow to say that it lacks a field.
    given, made = "prompt", "completion"
    if read(usage, "prompt_tokens") is None and read(usage, "input_tokens") is not None:
        given, made = "input", "output"
    tokens_in, tokens_out = read(usage, f"{given}_tokens"), read(usage, f"{made}_tokens")
    if tokens_in is None and tokens_out is None:
        return None
    cache = read(usage, f"{given}_tokens_details")
    cache_read = read(cache, "cached_tokens")
    if not cache_read:  # Mistral, DeepSeek and Together have names of their own.
        others = "num_cached_tokens", "prompt_cache_hit_tokens", "cached_tokens"
        cache_read = first(usage, *others) or cache_read
    # Gemini and xAI leave thinking out of the output, and have it only in the total.
    if tokens_in is not None and tokens_out is not None:
        tokens_out = max(tokens_out, (read(usage, "total_tokens") or 0) - tokens_in)
    return Usage(
        input=tokens_in,
        output=tokens_out,
        cache_read=cache_read,
        cache_write=first(cache, "cache_write_tokens", "cache_creation_tokens"),
        cache_write_1h=read(cache, "cache_creation_token_details", "ephemeral_1h_input_tokens"),
        reasoning=read(usage, f"{made}_tokens_details", "reasoning_tokens"),
        cost=_billed_cost(usage),
    )


def _billed_cost(usage: Any) -> float | None:
    """The cost in dollars that the provider states, or None.

    OpenRouter states a number, Perplexity an object, and xAI whole ticks.
    """
    if isinstance(ticks := read(usage, "cost_in_usd_ticks"), int):
        return ticks / _TICKS_PER_DOLLAR
    cost = read(usage, "cost", "total_cost") or read(usage, "cost")
    if not isinstance(cost, int | float):
        return None
    if read(usage, "is_byok"):  # That was only its fee, and the user's own key paid for the rest.
        cost += read(usage, "cost_details", "upstream_inference_cost") or 0
    return float(cost)


def units_of(usage: Any) -> Json:
    """Tokens by modality and the like, in any of OpenAI's APIs."""
    usage = fields_of(usage) or usage
    given = first(usage, "prompt_tokens_details", "input_tokens_details", "input_token_details")
    made = first(usage, "completion_tokens_details", "output_tokens_details")
    hosted = first(usage, "server_tool_use_details", "server_tool_use")
    units = {
        "web_searches": read(hosted, "web_search_requests") or read(usage, "num_search_queries"),
        "input_audio_seconds": read(usage, "seconds"),
    }
    sides = {"input_{}": given, "cache_{}_read": read(given, "cached_tokens_details")}
    for name, details in (sides | {"output_{}": made}).items():
        for field, count in (fields_of(details) or {}).items() if details else ():
            if count and field in _MODALITIES:
                units[f"{name.format(_MODALITIES[field])}_tokens"] = count
    return units


def _billing_of(body: Any, usage: Any, messages: list[Any]) -> Billing | None:
    """What the reply says about its price, beside its tokens.

    Groq's compound systems list the models and the tools that they used.
    """
    tools = sum(len(read(message, "executed_tools") or ()) for message in messages)
    steps = read(body, "usage_breakdown", "models") or ()
    return billing(
        units_of(usage) | {"other_charges": tools},
        steps=[(read(step, "model"), usage_of(read(step, "usage"))) for step in steps],
        service_tier=read(body, "service_tier"),
    )


def reply(body: Any) -> Reply:
    error, reasons, output = read(body, "error"), [], []
    for choice in read(body, "choices") or ():
        if reason := read(choice, "finish_reason"):
            reasons.append(reason)
        error = error or read(choice, "error")
        message = read(choice, "message")
        output.append(message or {"role": "assistant", "content": read(choice, "text")})
    usage = read(body, "usage") or read(body, "x_groq", "usage")
    return Reply(
        output=output or None,
        usage=usage_of(usage),
        billing=_billing_of(body, usage, output),
        finish_reason=tuple(reasons) or None,
        response_id=read(body, "id") or None,
        response_model=read(body, "model") or None,
        **failure(error or ("error" in reasons and {"code": "error"})),
    )


class _Choice:
    """Accumulates the deltas of one choice in a stream."""

    def __init__(self) -> None:
        self.ending: Json = {}
        self._message = PartialBlock({"role": "assistant"})
        self._audio = PartialBlock()
        self._calls: list[PartialBlock] = []
        self._by_index: dict[Any, PartialBlock] = {}
        self._hosted: dict[Any, Any] = {}
        self.add_text = partial(self._message.extend, "content")

    def add(self, delta: Any) -> None:
        content = read(delta, "content")
        for part in content if isinstance(content, list) else [{"text": content}]:
            self.add_text(read(part, "text"))
            for thought in read(part, "thinking") or ():
                self._message.extend("reasoning", read(thought, "text"))
        for name in _TEXTS:
            self._message.extend(name, read(delta, name))
        self._audio.extend("transcript", read(delta, "audio", "transcript"))
        for call in read(delta, "tool_calls") or ():
            self._add_call(call, first(call, "function", "custom"))
        if called := read(delta, "function_call"):
            self._add_call(None, called)
        for hosted in read(delta, "executed_tools") or ():  # Groq repeats each, with more.
            self._hosted[read(hosted, "index")] = hosted

    def _add_call(self, call: Any, called: Any) -> None:
        """Adds a piece of a tool call.

        Some hosts give no index, or give every call the same one. A new id is a new call.
        """
        index, call_id, name = read(call, "index"), read(call, "id"), read(called, "name")
        known = self._by_index.get(index)
        another = known and call_id and known.fields.get("id") not in (None, call_id)
        named_again = known and index is None and name and not call_id and "name" in known.fields
        if known is None or another or named_again:
            known = self._by_index[index] = PartialBlock()
            self._calls.append(known)
        known.fields |= {key: value for key, value in (("id", call_id), ("name", name)) if value}
        known.extend("arguments", first(called, "arguments", "input"))

    def whole(self) -> Json:
        message = self._message.whole() | {
            "audio": self._audio.whole(),
            "tool_calls": [call.whole() for call in self._calls],
            "executed_tools": list(self._hosted.values()),
        }
        return {"message": message, **self.ending}


class Stream:
    """Accumulates the chunks of a Chat Completions stream into one reply body."""

    def __init__(self, content: bool) -> None:
        self.complete = False
        self._content = content
        self._body: Json = {}
        self._choices: dict[int, _Choice] = {}

    def add(self, event: Any) -> bool:
        if type(event) is dict and self._add_text(event):
            return True
        for name in ("id", "model", "error", "service_tier", "usage_breakdown"):
            if value := read(event, name):
                self._body[name] = value
        if usage := read(event, "usage") or read(event, "x_groq", "usage"):
            self._body["usage"] = usage
        has_output = False
        for given in read(event, "choices") or ():
            index = read(given, "index") or 0
            choice = self._choices.get(index) or self._choices.setdefault(index, _Choice())
            for name in ("finish_reason", "error"):
                if value := read(given, name):
                    choice.ending[name], self.complete = value, True
            if usage := read(given, "usage"):  # Moonshot
                self._body["usage"] = usage
            delta = read(given, "delta") or {"content": read(given, "text")}
            if any(read(delta, name) for name in _OUTPUT):
                has_output = True
                if self._content:
                    choice.add(delta)
        # Some hosts put a running total on every chunk, and that is no sign of the end.
        self.complete |= bool(usage and not has_output) or "error" in self._body
        return has_output

    def _add_text(self, event: Json) -> bool:
        """A fast path for a chunk of plain JSON that has only more text. False for any other."""
        choices = event.get("choices")
        if type(choices) is not list or len(choices) != 1 or type(given := choices[0]) is not dict:
            return False
        delta, choice = given.get("delta"), self._choices.get(given.get("index") or 0)
        if choice is None or type(delta) is not dict or len(delta) != 1:
            return False
        if not (text := delta.get("content")) or type(text) is not str:
            return False
        if given.get("finish_reason") or given.get("usage") or event.get("usage"):
            return False
        if "error" in given or "error" in event or "x_groq" in event or "usage_breakdown" in event:
            return False
        if event.get("id") != self._body.get("id") or event.get("model") != self._body.get("model"):
            return False
        if tier := event.get("service_tier"):
            self._body["service_tier"] = tier
        if self._content:
            choice.add_text(text)
        return True

    def body(self) -> Json:
        return self._body | {"choices": [self._choices[i].whole() for i in sorted(self._choices)]}


def _embeddings_request(body: Json) -> Request:
    encoding = body.get("encoding_format")
    payload = Embeddings(
        model=body.get("model"), encoding_formats=(encoding,) if encoding else None
    )
    return Request(payload=payload, input=body.get("input"))


def _embeddings_reply(body: Any) -> Reply:
    vector = read(next(iter(read(body, "data") or ()), None), "embedding")
    dimensions = None if vector is None else len(vector)
    if isinstance(vector, str):  # base64 of 32-bit floats
        dimensions = len(vector.rstrip("=")) * 3 // 4 // 4
    tokens = first(read(body, "usage"), "prompt_tokens", "total_tokens")
    return Reply(
        usage=usage_of(read(body, "usage")) or (None if tokens is None else Usage(input=tokens)),
        response_model=read(body, "model"),
        dimensions=dimensions,
        **failure(read(body, "error")),
    )


CHAT_COMPLETIONS = Api(request=request, reply=reply, stream=Stream)
EMBEDDINGS = Api(request=_embeddings_request, reply=_embeddings_reply)
