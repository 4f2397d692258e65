"""A run of LlamaIndex, LiteLLM or the Claude Agent SDK is one trace, with every token on a span."""

import asyncio
import json
import threading
from functools import partial

import pytest
from support.replies import billed, of, one, root, texts
from support.services import as_json

HI = [{"role": "user", "content": "Hi"}]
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


# LlamaIndex.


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


# LiteLLM.


def test_litellm_call_in_anthropics_form_is_a_chat(recorded, answering):
    litellm = pytest.importorskip("litellm")
    reply = {"id": "r1", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    reply |= {"content": [{"type": "text", "text": ANSWER}], "stop_reason": "end_turn"}
    reply["usage"] = {"input_tokens": 100, "output_tokens": 10}
    where = {"api_base": answering(lambda *_: reply), "api_key": "none"}
    _, spans = recorded("litellm", "openai")
    create = litellm.anthropic.messages.acreate
    asyncio.run(create(model="anthropic/claude-sonnet-4-5", messages=HI, max_tokens=50, **where))
    assert len(of(spans, "chat")) == 1
    assert billed(spans) == [100, 10]


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
def test_litellms_own_estimate_for_a_streamed_response_is_not_a_reported_cost(recorded, answering):
    litellm = pytest.importorskip("litellm")
    text = {"type": "output_text", "text": ANSWER, "annotations": []}
    said = {"type": "message", "id": "m1", "role": "assistant", "content": [text]}
    reply = {"id": "r1", "object": "response", "created_at": 1, "model": "gpt-5"}
    reply |= {"status": "completed", "output": [said]}
    reply["usage"] = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    url = answering(lambda *_: events({"type": "response.completed", "response": reply}))
    _, spans = recorded("litellm")
    list(litellm.responses("Hi", "openai/gpt-5", stream=True, api_base=url, api_key="none"))
    assert billed(spans) == [100, 10]
    assert one(spans, "chat").attributes.get("runspan.usage.cost_source") != "reported"


# The Claude Agent SDK.


class Replay:
    """A transport that plays the command line's part, so that the real one never starts."""

    def __init__(self, records):
        self.records, self.outbox = records, asyncio.Queue()

    async def connect(self):
        pass

    def is_ready(self):
        return True

    async def write(self, line):
        if (record := json.loads(line))["type"] == "control_request":
            done = {"subtype": "success", "request_id": record["request_id"], "response": {}}
            self.outbox.put_nowait({"type": "control_response", "response": done})
            return
        for number, each in enumerate(self.records):
            ids = {"session_id": "s1", "uuid": f"record-{number}", "parent_tool_use_id": None}
            self.outbox.put_nowait(ids | each)

    async def read_messages(self):
        while (record := await self.outbox.get()) is not None:
            yield record

    async def close(self):
        self.outbox.put_nowait(None)

    end_input = close


@pytest.fixture
def delegating_run(recorded):
    """A run of 7,000 and 700 tokens and $0.0165, of which a sub-agent spends 5,000 and 500.

    By default the SDK passes on only a sub-agent's tool calls. So the call in which it answers,
    of 3,000 and 300 tokens, is only in the result's totals.
    """
    sdk = pytest.importorskip("claude_agent_sdk")
    main, small = "claude-sonnet-4-5", "claude-haiku-4-5"

    def says(id, model, block, tokens, parent=None):
        usage = {"input_tokens": tokens, "output_tokens": tokens // 10}
        said = {"id": id, "role": "assistant", "model": model, "content": [block], "usage": usage}
        return {"type": "assistant", "message": said, "parent_tool_use_id": parent}

    def hears(call_id, parent=None):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": "four"}
        said = {"role": "user", "content": [block]}
        return {"type": "user", "message": said, "parent_tool_use_id": parent}

    job = {"subagent_type": "counter", "prompt": "Count the pens"}
    reads = {"type": "tool_use", "id": "c2", "name": "Read", "input": {}}
    result = {"type": "result", "subtype": "success", "is_error": False, "result": ANSWER}
    result |= {"num_turns": 2, "duration_ms": 20, "duration_api_ms": 10, "total_cost_usd": 0.0165}
    result["usage"] = {"input_tokens": 2000, "output_tokens": 200}
    result["modelUsage"] = {
        main: {"inputTokens": 2000, "outputTokens": 200, "costUSD": 0.009},
        small: {"inputTokens": 5000, "outputTokens": 500, "costUSD": 0.0075},
    }
    records = [
        {"type": "system", "subtype": "init", "model": main, "tools": [], "mcp_servers": []},
        says("m1", main, {"type": "tool_use", "id": "c1", "name": "Task", "input": job}, 1000),
        says("m2", small, reads, 2000, "c1"),
        hears("c2", "c1"),
        hears("c1"),
        says("m4", main, {"type": "text", "text": ANSWER}, 1000),
        result,
    ]

    async def ask():
        return [each async for each in sdk.query(prompt="Pens?", transport=Replay(records))]

    def run(**options):
        _, spans = recorded("claude_agent_sdk", **options)
        assert asyncio.run(ask())[-1].result == ANSWER
        return spans

    return run


def test_sub_agents_unstreamed_answer_counts_when_a_back_end_sums_the_trace(delegating_run):
    assert billed(delegating_run()) == [7000, 700]
