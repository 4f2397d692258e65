"""A run of LlamaIndex's engines and agents is one trace, with every token on a span."""

import asyncio
import json
import threading
from functools import partial

import pytest
from support.replies import billed, one, root, texts
from support.services import as_json

ANSWER = "Four pens"
COUNTS = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


@pytest.fixture
def answering(serve):
    """`url = answering(answer)`. `answer(path, body)` gives a JSON body, or a type and a text."""

    def reply(answer, request):
        said = answer(request.path, json.loads(request.body))
        return as_json(said) if isinstance(said, dict) else (200, said[0], said[1].encode())

    return lambda answer: serve(partial(reply, answer)).url


def events(*sent):
    return "text/event-stream", "".join(f"data: {json.dumps(event)}\n\n" for event in sent)


def completions(path, body, **message):
    """Chat Completions, streamed or not. A call reads 100 tokens and writes 10."""
    message = {"role": "assistant", "content": ANSWER, **message}
    head = {"id": "r1", "object": "chat.completion", "created": 1, "model": body["model"]}
    if not body.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return {**head, "choices": [choice], "usage": COUNTS}
    head["object"] = "chat.completion.chunk"
    return events(
        {**head, "choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": COUNTS},
    )


def llama_model(url):
    model = pytest.importorskip("llama_index.llms.openai").OpenAI
    return model("gpt-4o-mini", api_base=url, api_key="none", max_retries=0)


@pytest.mark.parametrize("method", ["chat", "stream_chat"])
def test_llama_index_call_to_ollama_has_its_tokens(recorded, answering, method):
    ollama = pytest.importorskip("llama_index.llms.ollama")
    from llama_index.core.llms import ChatMessage

    reply = {"model": "llama3.1", "message": {"role": "assistant", "content": ANSWER}}
    reply |= {"done": True, "done_reason": "stop", "prompt_eval_count": 100, "eval_count": 10}
    model = ollama.Ollama("llama3.1", base_url=answering(lambda *_: reply), context_window=4000)
    _, spans = recorded("llama_index")
    list(getattr(model, method)([ChatMessage(role="user", content="Hi")]))
    assert billed(spans) == [100, 10]


@pytest.fixture(params=["query", "async query", "context", "condense_plus_context"])
def streamed_run(request, recorded, answering, monkeypatch):
    """The spans of an engine that finds a document and streams its answer, which is read whole."""
    core = pytest.importorskip("llama_index.core")
    index = core.SummaryIndex.from_documents([core.Document(text="There are four pens.")])
    model = llama_model(answering(completions))
    _, spans = recorded("llama_index", "openai")
    # The engine's own thread reads the stream, and here begins only after the engine has returned.
    returned, run = threading.Event(), core.types.Thread.run
    monkeypatch.setattr(core.types.Thread, "run", lambda thread: returned.wait() and run(thread))

    async def ask():
        reply = await index.as_query_engine(llm=model, streaming=True).aquery("Pens?")
        return [piece async for piece in reply.async_response_gen()]

    if request.param == "async query":
        pieces = asyncio.run(ask())
    elif request.param == "query":
        pieces = index.as_query_engine(llm=model, streaming=True).query("Pens?").response_gen
    else:
        engine = index.as_chat_engine(llm=model, chat_mode=request.param)
        pieces = engine.stream_chat("Pens?").response_gen
    returned.set()
    assert "".join(pieces) == ANSWER
    return spans


def test_streamed_engine_is_one_trace_with_its_model_calls_tokens(streamed_run):
    assert root(streamed_run).attributes.get("runspan.usage.input_tokens") == 100


def test_streamed_engines_output_is_the_answer(streamed_run):
    assert texts(one(streamed_run, "workflow")) == [ANSWER]


def test_llama_index_tool_has_its_description(recorded, answering):
    workflow = pytest.importorskip("llama_index.core.agent.workflow")
    call = {"id": "c1", "type": "function", "function": {"name": "stock", "arguments": "{}"}}

    def answer(path, body):
        has_called = any(message["role"] == "tool" for message in body["messages"])
        return completions(path, body, **({} if has_called else {"tool_calls": [call]}))

    def stock() -> str:
        """Counts the shelf."""
        return "four left"

    async def main():
        model = llama_model(answering(answer))
        await workflow.FunctionAgent(llm=model, tools=[stock], streaming=False).run("Pens?")

    _, spans = recorded("llama_index")
    asyncio.run(main())
    assert "Counts the shelf." in one(spans, "tool").attributes.get("gen_ai.tool.description", "")
