"""Google's `generateContent` and `embedContent`, on the Gemini API and on Vertex AI."""

from __future__ import annotations

from collections import Counter
from typing import Any

from runspan._core.events import Billing, Chat, Embeddings, Usage
from runspan._core.wire.replies import (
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

# A part is one key around its fields. The client's objects spell the keys with underscores.
PART_KEYS = {
    "call": "functionCall function_call",
    "response": "functionResponse function_response",
    "server_call": "toolCall",
    "server_response": "toolResponse",
    "code": "executableCode executable_code",
    "code_result": "codeExecutionResult code_execution_result",
    "media": "inlineData inline_data fileData file_data",
}

_OUTPUT_TYPES: dict[Any, str] = {"application/json": "json", "text/plain": "text"}
_MODALITIES = {"IMAGE": "image", "AUDIO": "speech"}
# A stream's early chunks may have a `usageMetadata` with none of these.
_COUNTS = (
    "promptTokenCount",
    "toolUsePromptTokenCount",
    "candidatesTokenCount",
    "thoughtsTokenCount",
)
_BY_MODALITY = {
    "promptTokensDetails": "input_{}_tokens",
    "toolUsePromptTokensDetails": "input_{}_tokens",
    "cacheTokensDetails": "cache_{}_read_tokens",
    "candidatesTokensDetails": "output_{}_tokens",
}
_PRICED_AS = {
    "TEXT": "text",
    "AUDIO": "audio",
    "VIDEO": "video",
    "IMAGE": "image",
    "DOCUMENT": "image",
}
_ONE_SEARCH_FEE = ("gemini-1", "gemini-2")  # Later models charge for each query.


def request(body: Json) -> Request:
    """Reads a request. The model is in the URL, so the caller adds it to the body."""
    settings = body.get("generationConfig") or {}
    wanted = [_MODALITIES.get(str(name).upper()) for name in settings.get("responseModalities", ())]
    thinking = settings.get("thinkingConfig")
    level = read(thinking, "thinkingLevel") or read(thinking, "thinking_level")
    count = settings.get("candidateCount")
    payload = Chat(
        model=body.get("model"),
        stream=body.get("stream") or None,
        max_tokens=settings.get("maxOutputTokens"),
        temperature=settings.get("temperature"),
        top_p=settings.get("topP"),
        top_k=settings.get("topK"),
        frequency_penalty=settings.get("frequencyPenalty"),
        presence_penalty=settings.get("presencePenalty"),
        stop_sequences=settings.get("stopSequences"),
        seed=settings.get("seed"),
        choice_count=None if count == 1 else count,
        output_type=next(filter(None, wanted), _OUTPUT_TYPES.get(settings.get("responseMimeType"))),
        reasoning_level=level.lower() if level else None,
    )
    prompts = [read(instance, "prompt") for instance in body.get("instances", ())]
    return Request(
        payload=payload,
        input=body.get("contents") or list(filter(None, prompts)) or None,
        system=read(body, "systemInstruction", "parts"),
        tools=body.get("tools"),
    )


def usage_of(usage: Any) -> Usage | None:
    """The tokens of a call.

    Gemini counts thinking apart from the output, and what hosted tools read apart from the input,
    so both are added in.
    """
    thoughts = read(usage, "thoughtsTokenCount")
    given = added(read(usage, "promptTokenCount"), read(usage, "toolUsePromptTokenCount"))
    made = added(read(usage, "candidatesTokenCount"), thoughts)
    if given is None and made is None:
        return None
    if made is None and read(usage, "totalTokenCount") == given:
        made = 0  # Protobuf's JSON leaves a zero out.
    cache_read = read(usage, "cachedContentTokenCount")
    return Usage(input=given, output=made, cache_read=cache_read, reasoning=thoughts)


def _billing_of(body: Any) -> Billing | None:
    usage, units = read(body, "usageMetadata"), Counter[str]()
    for field, name in _BY_MODALITY.items():
        for part in read(usage, field) or ():
            if modality := _PRICED_AS.get(read(part, "modality")):
                units[name.format(modality)] += read(part, "tokenCount") or 0
    for candidate in read(body, "candidates") or ():
        queries = read(candidate, "groundingMetadata", "webSearchQueries") or ()
        units["web_searches"] += len(set(filter(None, queries)))
    if str(read(body, "modelVersion")).removeprefix("models/").startswith(_ONE_SEARCH_FEE):
        units["web_searches"] = min(units["web_searches"], 1)
    traffic = (read(usage, "trafficType") or "").removeprefix("ON_DEMAND_")
    return billing(units, service_tier=read(usage, "serviceTier") or traffic or None)


def reply(body: Any) -> Reply:
    candidates = read(body, "candidates") or ()
    blocked = read(body, "promptFeedback", "blockReason")
    reasons = [read(candidate, "finishReason") for candidate in candidates] or [blocked]
    answers = [read(candidate, "content", "parts") for candidate in candidates]
    return Reply(
        output=[{"role": "model", "parts": parts} for parts in answers if parts] or None,
        usage=usage_of(read(body, "usageMetadata")),
        billing=_billing_of(body),
        finish_reason=tuple(reason.lower() for reason in reasons if reason) or None,
        response_id=read(body, "responseId"),
        response_model=read(body, "modelVersion"),
        **failure(read(body, "error")),
    )


class Stream:
    """Accumulates the chunks of a Gemini stream into one reply body.

    Each chunk is a whole body, with the next parts and running totals.
    """

    def __init__(self, content: bool) -> None:
        self.complete = False
        self._content = content
        self._body: Json = {}
        self._parts: dict[int, list[PartialBlock]] = {}
        self._reasons: dict[int, str] = {}
        self._groundings: dict[int, Any] = {}

    def add(self, event: Any) -> bool:
        for name in ("responseId", "modelVersion", "promptFeedback", "error"):
            if value := read(event, name):
                self._body[name] = value
        if first(usage := read(event, "usageMetadata"), *_COUNTS) is not None:
            self._body["usageMetadata"] = usage
        has_output = False
        for candidate in read(event, "candidates") or ():
            index = read(candidate, "index") or 0
            if reason := read(candidate, "finishReason"):
                self._reasons[index] = reason
            if read(candidate, "groundingMetadata", "webSearchQueries"):
                self._groundings[index] = read(candidate, "groundingMetadata")
            for part in read(candidate, "content", "parts") or ():
                if part.get("text") != "":
                    has_output = True
                    self._keep(self._parts.setdefault(index, []), part)
        refused = read(event, "error") or read(event, "promptFeedback", "blockReason")
        self.complete |= bool(self._reasons or refused)
        return has_output

    def _keep(self, parts: list[PartialBlock], part: Json) -> None:
        """Adds a part, and joins its text to the previous part if both are of one sort."""
        last = parts[-1].fields if parts else {}
        if "text" in part and "text" in last and part.get("thought") == last.get("thought"):
            parts[-1].extend("text", part["text"])
        elif self._content:
            parts.append(PartialBlock(part))

    def body(self) -> Json:
        candidates = [
            {
                "content": {"parts": [part.whole() for part in self._parts.get(index, ())]},
                "finishReason": self._reasons.get(index),
                "groundingMetadata": self._groundings.get(index),
            }
            for index in sorted({*self._parts, *self._reasons})
        ]
        return self._body | {"candidates": candidates}


def _embeddings_request(body: Json) -> Request:
    asked = body.get("requests") or body.get("instances") or [body]
    contents = [read(each, "content") for each in asked]
    return Request(payload=Embeddings(model=body.get("model")), input=contents)


def _embeddings_reply(body: Any) -> Reply:
    predicted = [read(each, "embeddings") for each in read(body, "predictions") or ()]
    found = read(body, "embeddings") or predicted or [read(body, "embedding")]
    counted = added(*(read(each, "statistics", "token_count") for each in found))
    tokens = read(body, "usageMetadata", "promptTokenCount") or counted
    return Reply(
        usage=None if tokens is None else Usage(input=int(tokens)),
        dimensions=len(read(found[0], "values") or ()) or None,
    )


GEMINI = Api(request=request, reply=reply, stream=Stream)
GEMINI_EMBEDDINGS = Api(request=_embeddings_request, reply=_embeddings_reply)
