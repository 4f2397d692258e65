"""Every call that a provider bills is counted once, however its reply is taken."""

import asyncio
import base64
import contextlib
import json
import struct
import subprocess
import sys

import pytest
from support.replies import (
    COUNTS,
    HI,
    anthropic_client,
    billed,
    call,
    chat_anthropic,
    chat_openai,
    chunk,
    chunks,
    completion,
    function_call,
    message,
    of,
    one,
    openai_client,
    outcome,
    response,
    response_events,
    root,
    sdk_agent,
    texts,
    weather,
)


def test_string_parser_output_is_the_chains_answer(recorded):
    _, spans = recorded("langgraph")
    from langchain_core.output_parsers import StrOutputParser

    (chat_openai(completion("All done")) | StrOutputParser()).invoke("Hi")
    assert texts(root(spans)) == ["All done"]


def test_str_subclass_in_a_message_is_plain_text(recorded):
    class Marked(str):
        pass

    tel, spans = recorded()
    with tel.chat("m", input=[{"role": "user", "content": Marked("Hi")}]) as chat:
        chat.record(output=Marked("All done"))
    assert (texts(root(spans), "input"), texts(root(spans))) == (["Hi"], ["All done"])


@pytest.mark.parametrize("names", ["langgraph", "langgraph openai"])
def test_reply_from_langchains_cache_is_marked_and_bills_nothing(recorded, names):
    _, spans = recorded(*names.split())
    from langchain_core.caches import InMemoryCache

    model = chat_openai(completion(), cache=InMemoryCache())
    model.invoke("Hi")
    model.invoke("Hi")
    assert billed(spans) == [100, 10]
    paid, free = (span.attributes for span in of(spans, "chat"))
    assert not paid.get("runspan.response.cached")
    assert free.get("runspan.response.cached") is True
    assert not [key for key in free if key.startswith("gen_ai.usage.")]


def test_finish_reason_sent_twice_is_recorded_once(recorded):
    _, spans = recorded("langgraph", "openai")
    stream = [chunk(content="Hello"), chunk("stop"), chunk("stop", {"usage": COUNTS})]
    list(chat_openai(stream).stream("Hi"))
    assert one(spans, "chat").attributes["gen_ai.response.finish_reasons"] == ("stop",)


@pytest.mark.parametrize("names", ["langgraph", "langgraph openai"])
def test_response_cut_at_its_length_limit_says_so_as_it_does_without_langchain(recorded, names):
    _, spans = recorded(*names.split())
    cut = response(status="incomplete", incomplete_details={"reason": "max_output_tokens"})
    chat_openai(cut, use_responses_api=True).invoke("Hi")
    assert one(spans, "chat").attributes["gen_ai.response.finish_reasons"] == ("length",)


@pytest.mark.parametrize("names", ["langgraph", "langgraph anthropic"])
def test_cache_writes_split_by_lifetime_are_counted(recorded, names):
    _, spans = recorded(*names.split())
    split = {"ephemeral_5m_input_tokens": 300, "ephemeral_1h_input_tokens": 0}
    cache = {"cache_creation_input_tokens": 300, "cache_read_input_tokens": 0}
    chat_anthropic(message(cache_creation=split, **cache)).invoke("Hi")
    assert billed(spans, "input", "cache_write.input") == [400, 300]


@pytest.mark.parametrize("names", ["langgraph", "langgraph openai"])
def test_priority_tier_keeps_its_cache_and_reasoning_tokens(recorded, names):
    _, spans = recorded(*names.split())
    usage = COUNTS | {"prompt_tokens_details": {"cached_tokens": 60}}
    usage["completion_tokens_details"] = {"reasoning_tokens": 4}
    reply = completion(top={"usage": usage, "service_tier": "priority"})
    chat_openai(reply, service_tier="priority").invoke("Hi")
    assert billed(spans, "input", "cache_read.input", "reasoning.output") == [100, 60, 4]


def test_compaction_call_is_counted(recorded):
    _, spans = recorded("openai")
    item = {"type": "compaction", "id": "k1", "encrypted_content": "opaque"}
    reply = response(item, object="response.compaction")
    del reply["status"], reply["model"]
    openai_client(reply).responses.compact(model="m", input=HI)
    assert billed(spans) == [100, 10]


def test_background_response_is_counted_once_however_often_it_is_fetched(recorded):
    tel, spans = recorded("openai")
    queued = response(status="queued", output=[], usage=None, background=True)
    done = response(background=True)
    client = openai_client(queued, queued | {"status": "in_progress"}, done, done)
    with tel.workflow("report"):
        started = client.responses.create(model="m", input="Hi", background=True)
        for _ in range(3):
            client.responses.retrieve(started.id)
    assert billed(spans) == [100, 10]
    assert root(spans).attributes.get("runspan.usage.input_tokens") == 100


def test_legacy_completion_is_counted(recorded):
    _, spans = recorded("openai")
    choice = {"index": 0, "text": "All done", "finish_reason": "stop"}
    reply = completion(top={"object": "text_completion", "choices": [choice]})
    openai_client(reply).completions.create(model="m", prompt="Hi")
    assert billed(spans) == [100, 10]
    assert (texts(root(spans), "input"), texts(root(spans))) == (["Hi"], ["All done"])


def test_image_generation_is_counted_and_its_picture_stays_in(recorded):
    _, spans = recorded("openai")
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    client = openai_client({"created": 1, "data": [{"b64_json": "iVBORw" * 40}], "usage": usage})
    client.images.generate(model="m", prompt="A fox")
    assert billed(spans) == [100, 10]
    assert root(spans).attributes["gen_ai.request.model"] == "m"
    assert "iVBORw" not in str(dict(root(spans).attributes))


def test_streaming_response_read_as_json_ends_with_its_block_and_is_counted(recorded):
    _, spans = recorded("openai")
    create = openai_client(completion()).chat.completions.with_streaming_response.create
    with create(model="m", messages=HI) as raw:
        assert raw.json()["id"] == "r1"
    assert outcome(one(spans, "chat")) == "done"
    assert billed(spans) == [100, 10]


def test_streaming_response_relayed_line_by_line_ends_with_its_block(recorded):
    _, spans = recorded("openai")
    client = openai_client(chunks({"content": "Hello"}))
    create = client.chat.completions.with_streaming_response.create
    with create(model="m", messages=HI, stream=True) as raw:
        assert any("Hello" in line for line in list(raw.iter_lines()))
    assert outcome(one(spans, "chat")) == "done"


def test_parse_that_hits_the_length_limit_is_counted(recorded):
    _, spans = recorded("openai")
    import openai
    import pydantic

    client = openai_client(completion('{"city": "Os', "length"))
    shape = pydantic.create_model("Place", city=str)
    with pytest.raises(openai.LengthFinishReasonError):
        client.chat.completions.parse(model="m", messages=HI, response_format=shape)
    assert billed(spans) == [100, 10]
    assert one(spans, "chat").attributes["gen_ai.response.finish_reasons"] == ("length",)


def test_anthropics_compaction_step_is_counted(recorded):
    """The top-level figures leave that step out."""
    _, spans = recorded("anthropic")
    steps = [
        {"type": "compaction", "input_tokens": 5000, "output_tokens": 300},
        {"type": "message", "input_tokens": 100, "output_tokens": 10},
    ]
    client = anthropic_client(message(iterations=steps))
    client.beta.messages.create(model="m", max_tokens=50, messages=HI)
    assert billed(spans) == [5100, 310]


ON_THE_GLOBAL_PROVIDER = """
import json, sys
import anthropic, httpx2, runspan
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

exporter, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
runspan.Telemetry().instrument("anthropic")
transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json=json.loads(sys.argv[1])))
wire = {"base_url": "http://models.test", "http_client": httpx2.Client(transport=transport)}
client = anthropic.Anthropic(api_key="none", **wire)
client.messages.create(model="m", max_tokens=50, messages=[{"role": "user", "content": "Hi"}])
print(sum(s.attributes.get("gen_ai.usage.input_tokens", 0) for s in exporter.get_finished_spans()))
"""


def test_anthropic_client_that_traces_itself_is_counted_once():
    pytest.importorskip("anthropic", minversion="1")
    command = [sys.executable, "-c", ON_THE_GLOBAL_PROVIDER, json.dumps(message())]
    assert int(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout) == 100


def test_pydantic_ai_embedder_is_counted(recorded):
    _, spans = recorded("pydantic_ai")
    from pydantic_ai import Embedder
    from pydantic_ai.embeddings.test import TestEmbeddingModel

    result = asyncio.run(Embedder(TestEmbeddingModel()).embed_query("a few words"))
    assert one(spans, "embeddings")
    assert billed(spans, "input") == [result.usage.input_tokens]


def test_embeddings_asked_for_as_base64_state_their_dimensions(recorded):
    _, spans = recorded("openai")
    vector = base64.b64encode(struct.pack("<3f", 0.5, 0.25, 0.125)).decode()
    data = [{"object": "embedding", "index": 0, "embedding": vector}]
    client = openai_client({"model": "e", "data": data, "usage": {"prompt_tokens": 7}})
    client.embeddings.create(model="e", input="Hi", encoding_format="base64")
    assert one(spans, "embeddings").attributes.get("gen_ai.embeddings.dimension.count") == 3


def test_root_keeps_the_tokens_spent_before_its_reader_left(agents, recorded):
    _, spans = recorded("openai_agents")
    first = response_events(response(function_call("weather", city="Oslo")))
    second = [response_events(response(id="r2"))[0], ...]
    agent = sdk_agent(agents, first, second, tools=[agents.function_tool(weather)])

    async def main():
        result = agents.Runner.run_streamed(agent, "Hi")
        async for event in result.stream_events():
            if event.type == "raw_response_event" and event.data.response.id == "r2":
                result.cancel()

    asyncio.run(main())
    assert root(spans).attributes.get("runspan.usage.input_tokens") == 100
    assert root(spans).attributes.get("runspan.usage.complete") is False


def test_handlers_scope_keeps_the_tokens_spent_before_its_client_left(recorded):
    """A server closes the handler's generator, and that leaves the graph's own stream open."""
    tel, spans = recorded("langgraph")
    first = chunks({"tool_calls": [call("weather", city="Oslo") | {"index": 0}]})
    model = chat_openai(first, [chunk(content="It is"), ...])
    agent = pytest.importorskip("langchain.agents").create_agent(model, [weather])

    @tel.workflow("request")
    async def handler():
        async for piece, _ in agent.astream({"messages": HI}, stream_mode="messages"):
            yield piece.content

    async def main():
        async with contextlib.aclosing(handler()) as body:
            async for text in body:
                if text == "It is":
                    break

    asyncio.run(main())
    assert root(spans).attributes.get("runspan.usage.input_tokens") == 100
    assert root(spans).attributes.get("runspan.usage.complete") is False


def test_total_that_lacks_a_calls_usage_says_so(recorded):
    tel, spans = recorded("openai")
    client = openai_client(completion(), [chunk(content="Hello"), chunk("stop")])
    with tel.workflow("job"):
        with tel.task("whole"):
            client.chat.completions.create(model="m", messages=HI)
        with tel.task("partial"):
            list(client.chat.completions.create(model="m", messages=HI, stream=True))
    assert root(spans).attributes["runspan.usage.input_tokens"] == 100
    assert root(spans).attributes.get("runspan.usage.complete") is False
    whole, partial = (span.attributes for span in of(spans, "task"))
    assert "runspan.usage.complete" not in whole
    assert partial.get("runspan.usage.complete") is False
