"""The five model APIs through their real clients, and each one's stream for a plain reply."""

import base64
import json
import struct
import zlib

import pytest

from support.receivers import Reply

HI = [{"role": "user", "content": "Hi"}]
JSON = {"Content-Type": "application/json"}
SSE = {"Content-Type": "text/event-stream"}
EVENTS = {"Content-Type": "application/vnd.amazon.eventstream"}
INTEGRATIONS = {
    "openai-chat": "openai",
    "openai-responses": "openai",
    "anthropic": "anthropic",
    "gemini": "google_genai",
    "bedrock": "bedrock",
}


def client_call(api, url):
    """A function that asks once, and reads the whole reply. It takes whether to stream."""
    if api.startswith("openai"):
        client = pytest.importorskip("openai").OpenAI(base_url=url, api_key="x", max_retries=0)
        if api == "openai-chat":
            return _stainless(client.chat.completions, messages=HI)
        return _stainless(client.responses, input="Hi")
    if api == "anthropic":
        library = pytest.importorskip("anthropic")
        client = library.Anthropic(base_url=url, api_key="x", max_retries=0)
        return _stainless(client.messages, messages=HI, max_tokens=9)
    if api == "gemini":
        client = gemini_client(url)
        return lambda stream: (
            list(client.models.generate_content_stream(model="m", contents="Hi"))
            if stream
            else client.models.generate_content(model="m", contents="Hi")
        )
    client = bedrock_client(url)
    asked = {"modelId": "m", "messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
    return lambda stream: (
        list(client.converse_stream(**asked)["stream"]) if stream else client.converse(**asked)
    )


def _stainless(resource, **asked):
    def call(stream):
        reply = resource.create(model="m", stream=stream, **asked)
        return list(reply) if stream else reply

    return call


def gemini_client(url):
    genai = pytest.importorskip("google.genai")
    return genai.Client(vertexai=False, api_key="x", http_options={"base_url": url})


def bedrock_client(url):
    boto3 = pytest.importorskip("boto3")
    config = pytest.importorskip("botocore.config").Config(retries={"total_max_attempts": 1})
    return boto3.Session().client("bedrock-runtime", endpoint_url=url, config=config)


def recorded(row):
    """A line of the corpus, as its server sent it."""
    body = row["body"]
    if row["form"] == "eventstream_base64":
        return Reply(row["status"], base64.b64decode(body), EVENTS)
    text = body if isinstance(body, str) else json.dumps(body)
    return Reply(row["status"], text.encode(), SSE if row["form"] == "sse" else JSON)


def plain(body):
    return Reply(200, json.dumps(body).encode(), JSON)


def sse(events):
    named = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
    text = "".join(f"{n}data: {json.dumps(e)}\n\n" for n, e in zip(named, events, strict=True))
    return Reply(200, text.encode(), SSE)


def amazon_events(events):
    frames = []
    for event in events:
        ((kind, fields),) = event.items()
        names = {":event-type": kind, ":message-type": "event", ":content-type": "application/json"}
        headers = b"".join(
            bytes([len(k)]) + k.encode() + b"\7" + struct.pack(">H", len(v)) + v.encode()
            for k, v in names.items()
        )
        payload = json.dumps(fields).encode()
        frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
        frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
        frames.append(frame + struct.pack(">I", zlib.crc32(frame)))
    return Reply(200, b"".join(frames), EVENTS)


def both_forms(api, thought, text, calls, cut):
    """One answer as a plain reply and as a stream. `cut(text)` gives the text's pieces."""
    whole, events = _FORMS[api](thought, text, calls, cut)
    return plain(whole), (amazon_events if api == "bedrock" else sse)(events)


def _chat(thought, text, calls, cut):
    head = {"id": "r1", "model": "m-1"}
    usage = {"prompt_tokens": 9, "completion_tokens": 4}
    listed, deltas = [], [{"reasoning_content": piece} for piece in cut(thought)]
    deltas += [{"content": piece} for piece in cut(text)]
    for index, (call_id, name, given) in enumerate(calls):
        listed.append({"id": call_id, "function": {"name": name, "arguments": json.dumps(given)}})
        pieces = [{"id": call_id, "function": {"name": name}}]
        pieces += [{"function": {"arguments": piece}} for piece in cut(json.dumps(given))]
        deltas += [{"tool_calls": [{"index": index, **piece}]} for piece in pieces]
    message = {"role": "assistant", "content": text, "reasoning_content": thought}
    choice = {"message": {**message, "tool_calls": listed}, "finish_reason": "stop"}
    events = [{**head, "choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    events += [{**head, "choices": [{"delta": {}, "finish_reason": "stop"}]}]
    return {**head, "choices": [choice], "usage": usage}, [*events, {**head, "usage": usage}]


def _responses(thought, text, calls, cut):
    items = [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": thought}]},
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": text}],
        },
    ]
    items += [
        {"type": "function_call", "call_id": call_id, "name": name, "arguments": json.dumps(given)}
        for call_id, name, given in calls
    ]
    usage = {"input_tokens": 9, "output_tokens": 4}
    whole = {"id": "r1", "model": "m-1", "status": "completed", "usage": usage}
    delta = {"type": "response.output_text.delta", "output_index": 1}
    events = [{**delta, "delta": piece} for piece in cut(text)]
    events += [
        {"type": "response.output_item.done", "output_index": index, "item": item}
        for index, item in enumerate(items)
    ]
    # Some hosts leave the output out of the last event.
    return {**whole, "output": items}, [*events, {"type": "response.completed", "response": whole}]


def _anthropic(thought, text, calls, cut):
    blocks = [
        ({"type": "thinking"}, "thinking", "thinking", thought),
        ({"type": "text"}, "text", "text", text),
        *(
            ({"type": "tool_use", "id": i, "name": n}, "input", "partial_json", a)
            for i, n, a in calls
        ),
    ]
    head = {"id": "r1", "model": "m-1", "role": "assistant"}
    events = [{"type": "message_start", "message": {**head, "usage": {"input_tokens": 9}}}]
    for index, (block, field, source, value) in enumerate(blocks):
        start = {**block, field: type(value)()}
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        for piece in cut(value if isinstance(value, str) else json.dumps(value)):
            events.append({"type": "content_block_delta", "index": index, "delta": {source: piece}})
    end = {"stop_reason": "end_turn"}
    events.append({"type": "message_delta", "delta": end, "usage": {"output_tokens": 4}})
    content = [{**block, field: value} for block, field, _, value in blocks]
    usage = {"input_tokens": 9, "output_tokens": 4}
    return {**head, **end, "content": content, "usage": usage}, events


def _gemini(thought, text, calls, cut):
    def body(parts, output, **ending):
        usage = {"promptTokenCount": 9, "candidatesTokenCount": output}
        candidate = {"content": {"role": "model", "parts": parts}, **ending}
        head = {"responseId": "r1", "modelVersion": "m-1"}
        return {**head, "candidates": [candidate], "usageMetadata": usage}

    called = [{"functionCall": {"id": i, "name": n, "args": a}} for i, n, a in calls]
    pieces = [{"text": piece, "thought": True} for piece in cut(thought)]
    pieces += [{"text": piece} for piece in cut(text)]
    events = [body([part], 1) for part in (*pieces, *called)]
    parts = [{"text": thought, "thought": True}, {"text": text}, *called]
    last = body([{"text": ""}], 4, finishReason="STOP")
    return body(parts, 4, finishReason="STOP"), [*events, last]


def _bedrock(thought, text, calls, cut):
    def delta(index, fields):
        return {"contentBlockDelta": {"contentBlockIndex": index, "delta": fields}}

    content = [{"reasoningContent": {"reasoningText": {"text": thought}}}, {"text": text}]
    events = [delta(0, {"reasoningContent": {"text": piece}}) for piece in cut(thought)]
    events += [delta(1, {"text": piece}) for piece in cut(text)]
    for index, (call_id, name, given) in enumerate(calls, 2):
        use = {"toolUseId": call_id, "name": name}
        content.append({"toolUse": {**use, "input": given}})
        events.append(
            {"contentBlockStart": {"contentBlockIndex": index, "start": {"toolUse": use}}}
        )
        events += [delta(index, {"toolUse": {"input": p}}) for p in cut(json.dumps(given))]
    end, used = {"stopReason": "end_turn"}, {"usage": {"inputTokens": 9, "outputTokens": 4}}
    whole = {"output": {"message": {"role": "assistant", "content": content}}, **end, **used}
    return whole, [*events, {"messageStop": end}, {"metadata": used}]


_FORMS = {
    "openai-chat": _chat,
    "openai-responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "bedrock": _bedrock,
}
