"""Replies of our own, in the shapes that the providers document, with no client between."""

import pytest

from runspan import Usage, wire

MESSAGE = {"role": "assistant", "content": "Hi"}
CHOICES = [{"index": 0, "message": MESSAGE, "finish_reason": "stop"}]
METRICS = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 12, "outputTokenCount": 3}}


def chat(**usage):
    return {"choices": CHOICES, "usage": {"prompt_tokens": 100, "completion_tokens": 10, **usage}}


USAGES = {
    "OpenAI has the cache and reasoning inside its counts": (
        wire.CHAT_COMPLETIONS,
        chat(
            prompt_tokens_details={"cached_tokens": 64},
            completion_tokens_details={"reasoning_tokens": 4},
        ),
        Usage(input=100, output=10, cache_read=64, reasoning=4),
    ),
    "DeepSeek has its own name for the cache": (
        wire.CHAT_COMPLETIONS,
        chat(prompt_cache_hit_tokens=32),
        Usage(input=100, output=10, cache_read=32),
    ),
    "xAI has thinking only in the total": (
        wire.CHAT_COMPLETIONS,
        chat(total_tokens=150),
        Usage(input=100, output=50),
    ),
    "OpenRouter states a cost": (
        wire.CHAT_COMPLETIONS,
        chat(cost=0.25),
        Usage(input=100, output=10, cost=0.25),
    ),
    "Responses say input and output": (
        wire.RESPONSES,
        {"status": "completed", "usage": {"input_tokens": 7, "output_tokens": 2}},
        Usage(input=7, output=2),
    ),
    "Anthropic counts the cache apart": (
        wire.MESSAGES,
        {
            "usage": {
                "input_tokens": 5,
                "output_tokens": 2,
                "cache_read_input_tokens": 100,
                "cache_creation": {"ephemeral_1h_input_tokens": 30, "ephemeral_5m_input_tokens": 8},
            }
        },
        Usage(input=143, output=2, cache_read=100, cache_write=38, cache_write_1h=30),
    ),
    "Gemini counts thinking and hosted tools apart": (
        wire.GEMINI,
        {
            "usageMetadata": {
                "promptTokenCount": 10,
                "toolUsePromptTokenCount": 5,
                "candidatesTokenCount": 3,
                "thoughtsTokenCount": 20,
            }
        },
        Usage(input=15, output=23, reasoning=20),
    ),
    "Gemini leaves a zero out": (
        wire.GEMINI,
        {"usageMetadata": {"promptTokenCount": 10, "totalTokenCount": 10}},
        Usage(input=10, output=0),
    ),
    "Converse counts the cache apart": (
        wire.CONVERSE,
        {"usage": {"inputTokens": 5, "outputTokens": 2, "cacheReadInputTokens": 40}},
        Usage(input=45, output=2, cache_read=40),
    ),
    "Llama on Bedrock": (
        wire.INVOKE_MODEL,
        {"generation": "Hi", "prompt_token_count": 12, "generation_token_count": 3},
        Usage(input=12, output=3),
    ),
    "Titan on Bedrock": (
        wire.INVOKE_MODEL,
        {"inputTextTokenCount": 12, "results": [{"outputText": "Hi", "tokenCount": 3}]},
        Usage(input=12, output=3),
    ),
    "Mistral on Bedrock has only Bedrock's counts": (
        wire.INVOKE_MODEL,
        {"outputs": [{"text": "Hi", "stop_reason": "stop"}], **METRICS},
        Usage(input=12, output=3),
    ),
    "a reply with no usage": (wire.CHAT_COMPLETIONS, {"choices": CHOICES}, None),
}


@pytest.mark.parametrize(("api", "body", "usage"), USAGES.values(), ids=USAGES)
def test_usage_has_each_token_once(api, body, usage):
    assert api.reply(body).usage == usage


@pytest.mark.parametrize(
    ("api", "body"),
    [
        (wire.EMBEDDINGS, {"data": [{"embedding": [0.1, 0.2]}], "usage": {"prompt_tokens": 4}}),
        (wire.EMBEDDINGS, {"data": [{"embedding": "AAAAAAAAAAA="}], "usage": {"total_tokens": 4}}),
        (wire.INVOKE_MODEL_EMBEDDINGS, {"embedding": [0.1, 0.2], "inputTextTokenCount": 4}),
        (
            wire.GEMINI_EMBEDDINGS,
            {"predictions": [{"embeddings": {"values": [1, 2], "statistics": {"token_count": 4}}}]},
        ),
    ],
)
def test_embeddings_state_their_tokens_and_dimensions(api, body):
    reply = api.reply(body)
    assert (reply.usage.input, reply.dimensions) == (4, 2)


@pytest.mark.parametrize(
    ("api", "error", "error_type"),
    [
        (wire.CHAT_COMPLETIONS, {"code": "rate_limit_exceeded"}, "rate_limit_exceeded"),
        (wire.MESSAGES, {"type": "overloaded_error"}, "overloaded_error"),
        (wire.GEMINI, {"status": "UNAVAILABLE", "code": 503}, "UNAVAILABLE"),
        (wire.RESPONSES, {"code": "server_error"}, "server_error"),
    ],
)
def test_error_that_comes_as_data_is_a_failure(api, error, error_type):
    reply = api.reply({"error": error | {"message": "Try later"}})
    assert (reply.error, reply.error_type) == ("Try later", error_type)


STREAMS = {
    "Llama": [{"generation": "H"}, {"generation": "i", "stop_reason": "stop", **METRICS}],
    "Claude": [
        {"type": "message_start", "message": {"usage": {"input_tokens": 12}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text"}},
        {"type": "content_block_delta", "index": 0, "delta": {"text": "Hi"}},
        {"type": "message_delta", "delta": {"stop_reason": "stop"}, "usage": {"output_tokens": 3}},
    ],
    "Nova": [
        {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": "Hi"}}},
        {"messageStop": {"stopReason": "stop"}},
        {"metadata": {"usage": {"inputTokens": 12, "outputTokens": 3}}},
    ],
    "OpenAI": [
        {"choices": [{"index": 0, "delta": {"content": "Hi"}}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], **METRICS},
    ],
}


@pytest.mark.parametrize("events", STREAMS.values(), ids=STREAMS)
def test_each_vendor_s_stream_on_bedrock_is_complete_only_at_its_end(events):
    stream = wire.INVOKE_MODEL.stream(True)
    stream.add(events[0])
    assert not stream.complete
    for event in events[1:]:
        stream.add(event)
    reply = wire.INVOKE_MODEL.reply(stream.body())
    assert stream.complete
    assert (reply.usage.input, reply.usage.output, reply.finish_reason) == (12, 3, ("stop",))
    assert "Hi" in str(reply.output)
