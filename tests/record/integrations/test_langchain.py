"""LangChain's models, as they stream, embed and pass on a provider's details."""

import json

import pytest
from support.replies import billed, completion, one, texts

HOST = "models.test"


def http(*replies, asynchronous=False):
    """An HTTP client that opens no socket. A dict is a JSON body, and a list is a stream."""
    httpx = pytest.importorskip("httpx2")
    waiting = list(replies)

    def answer(request):
        if isinstance(reply := waiting.pop(0), dict):
            return httpx.Response(200, json=reply)
        events = "".join(f"data: {json.dumps(event)}\n\n" for event in reply)
        return httpx.Response(200, headers={"content-type": "text/event-stream"}, text=events)

    client = httpx.AsyncClient if asynchronous else httpx.Client
    return client(transport=httpx.MockTransport(answer))


def test_langchain_stream_with_running_counts_bills_only_the_last(recorded):
    chat_model = pytest.importorskip("langchain_openai").ChatOpenAI
    _, spans = recorded("langgraph")

    def chunk(written, text, finish=None):
        delta = {"role": "assistant", "content": text}
        usage = {"prompt_tokens": 100, "completion_tokens": written, "total_tokens": 100 + written}
        head = {"id": "r1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {**head, "choices": [choice], "usage": usage}

    client = http([chunk(1, "Four"), chunk(2, " pens"), chunk(3, " left", "stop")])
    model = chat_model(model="m", api_key="none", base_url=f"http://{HOST}/v1", http_client=client)
    list(model.stream("Hi"))
    assert billed(spans) == [100, 3]


def test_langchain_embeddings_have_a_span(recorded):
    embeddings = pytest.importorskip("langchain_openai").OpenAIEmbeddings
    _, spans = recorded("langgraph")
    reply = {"object": "list", "model": "e", "usage": {"prompt_tokens": 7, "total_tokens": 7}}
    reply["data"] = [{"object": "embedding", "index": 0, "embedding": [0.1, 0.2]}]
    wire = {"base_url": f"http://{HOST}/v1", "http_client": http(reply)}
    model = embeddings(model="e", api_key="none", check_embedding_ctx_length=False, **wire)
    model.embed_documents(["four pens"])
    assert one(spans, "embeddings").attributes["gen_ai.request.model"] == "e"


def test_langchain_call_has_the_settings_that_its_client_sent(recorded):
    chat_model = pytest.importorskip("langchain_openai").ChatOpenAI
    _, spans = recorded("langgraph", "openai")
    wire = {"base_url": f"http://{HOST}/v1", "http_client": http(completion())}
    model = chat_model(
        model="m", api_key="none", frequency_penalty=0.1, presence_penalty=0.2, **wire
    )
    model.invoke("Hi")
    found = one(spans, "chat").attributes
    assert [found.get(f"gen_ai.request.{k}_penalty") for k in ("frequency", "presence")] == [
        0.1,
        0.2,
    ]


def test_langchain_passes_on_ollamas_reason_and_bedrocks_reasoning(recorded):
    fakes = pytest.importorskip("langchain_core.language_models.fake_chat_models")
    thought = {"type": "reasoning_content", "reasoning_content": {"text": "Count them."}}
    said = fakes.AIMessage([thought], response_metadata={"done_reason": "length"})
    _, spans = recorded("langchain")
    fakes.GenericFakeChatModel(messages=iter([said])).invoke("Hi")
    chat = one(spans, "chat")
    assert chat.attributes["gen_ai.response.finish_reasons"] == ("length",)
    assert texts(chat, kind="reasoning") == ["Count them."]
