"""Media stays in, the text beside it leaves, and a framework's calls are counted truly."""

import asyncio
import json
from unittest import mock

import pytest
import wrapt
from support.replies import billed, call, calling, completion, one, root, texts

HOST = "models.test"
HI = [{"role": "user", "content": "Hi"}]
COUNTS = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
PIXELS = "QUJD"  # A picture's data is this, repeated.
SIZES = pytest.mark.parametrize("picture", [PIXELS * 100, PIXELS * 50_000], ids=["small", "large"])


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


def async_openai(*replies):
    wire = {"base_url": f"http://{HOST}/v1", "http_client": http(*replies, asynchronous=True)}
    return pytest.importorskip("openai").AsyncOpenAI(api_key="none", max_retries=0, **wire)


def run_sdk_agent(function):
    """An OpenAI agent calls this one tool, and then answers."""
    agents = pytest.importorskip("agents")
    agents.set_trace_processors([])
    client = async_openai(calling(call(function.__name__)), completion())
    model = agents.OpenAIChatCompletionsModel("m", client)
    agent = agents.Agent(name="clerk", model=model, tools=[agents.function_tool(function)])
    asyncio.run(agents.Runner.run(agent, "How many pens?"))


def call_mcp_tool(**result):
    mcp = pytest.importorskip("mcp")
    from mcp.server.mcpserver import MCPServer
    from mcp.types import CallToolResult

    server = MCPServer("shop", log_level="CRITICAL")

    @server.tool()
    def stock() -> CallToolResult:
        return CallToolResult.model_validate(result)

    async def main():
        async with mcp.Client(server) as client:
            await client.call_tool("stock", {})

    asyncio.run(main())


def result_of(tool):
    return tool.attributes.get("gen_ai.tool.call.result", "")


def has_pixels(spans):
    return any(PIXELS * 10 in span.to_json() for span in spans())


# A picture beside text.


@SIZES
def test_mcp_result_keeps_its_text_and_not_its_pictures_data(recorded, picture):
    _, spans = recorded("mcp")
    image = {"type": "image", "data": picture, "mimeType": "image/png"}
    call_mcp_tool(content=[{"type": "text", "text": "four left"}, image])
    assert "four left" in result_of(one(spans, "tool"))
    assert not has_pixels(spans)


@SIZES
def test_tool_result_in_a_prompt_keeps_its_text_and_not_its_pictures_data(recorded, picture):
    anthropic = pytest.importorskip("anthropic")
    _, spans = recorded("anthropic")
    source = {"type": "base64", "media_type": "image/png", "data": picture}
    blocks = [{"type": "text", "text": "four left"}, {"type": "image", "source": source}]
    asked = {"type": "tool_use", "id": "c1", "name": "shelf", "input": {}}
    answered = {"type": "tool_result", "tool_use_id": "c1", "content": blocks}
    said = [*HI, {"role": "assistant", "content": [asked]}, {"role": "user", "content": [answered]}]
    reply = {"id": "r1", "type": "message", "role": "assistant", "model": "m", "content": []}
    reply |= {"stop_reason": "end_turn", "usage": {"input_tokens": 100, "output_tokens": 10}}
    client = anthropic.Anthropic(api_key="none", base_url=f"http://{HOST}", http_client=http(reply))
    client.messages.create(model="m", max_tokens=50, messages=said)
    assert "four left" in one(spans, "chat").attributes["gen_ai.input.messages"]
    assert not has_pixels(spans)


@pytest.mark.parametrize("attachment", ["bytes", "data URL"])
def test_pydantic_ai_run_with_an_attachment_has_its_question_as_text(recorded, attachment):
    pydantic_ai = pytest.importorskip("pydantic_ai")
    _, spans = recorded("pydantic_ai")
    attached = pydantic_ai.BinaryContent(b"%PDF-1.4", media_type="application/pdf")
    if attachment == "data URL":
        attached = pydantic_ai.ImageUrl(f"data:image/png;base64,{PIXELS * 100}")
    agent = pydantic_ai.Agent("test", name="clerk")
    asyncio.run(agent.run(["What does this say?", attached]))
    assert not has_pixels(spans)
    assert "What does this say?" in texts(root(spans), "input")


# Tools.


def test_openai_agents_tool_that_raises_has_its_exceptions_type(recorded):
    _, spans = recorded("openai_agents")

    def stock() -> str:
        raise LookupError("no such shelf")

    run_sdk_agent(stock)
    assert "LookupError" in one(spans, "tool").attributes["error.type"]


# LangChain, with no traced client beneath it.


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


def test_turning_off_the_agents_sdk_s_uploads_does_not_turn_off_runspan(recorded):
    agents = pytest.importorskip("agents")
    agents.set_tracing_disabled(True)
    try:
        _, spans = recorded("openai_agents")

        def stock() -> str:
            return "four left"

        run_sdk_agent(stock)
    finally:
        agents.set_tracing_disabled(False)
    assert one(spans, "dispatch").name == "invoke_agent clerk"
    assert billed(spans) == [200, 20]


def test_agents_sdk_run_works_where_another_tracer_wraps_the_current_trace(recorded, monkeypatch):
    tracing = pytest.importorskip("agents.tracing")

    class Wrapped(wrapt.ObjectProxy):
        __hash__ = None  # Logfire's wrapper is a dataclass.

    _, spans = recorded("openai_agents")
    current = tracing.get_current_trace
    monkeypatch.setattr(tracing, "get_current_trace", lambda: current() and Wrapped(current()))

    def stock() -> str:
        return "four left"

    run_sdk_agent(stock)
    assert billed(spans) == [200, 20]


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


@pytest.mark.parametrize(
    "shaped",
    [
        lambda data: {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
        lambda data: {"inline_data": {"mime_type": "image/png", "data": data}},
        lambda data: {"input_audio": {"format": "wav", "data": data}},
        lambda data: {"screenshot": f"iVBORw0KGgo{data}"},
        lambda data: json.dumps([{"type": "image", "mimeType": "image/png", "data": data}]),
    ],
)
@SIZES
def test_media_of_any_shape_leaves_only_its_size(recorded, shaped, picture):
    tel, spans = recorded()
    tel.tool("look").start().end(output={"said": "four left", "seen": shaped(picture)})
    assert "four left" in result_of(one(spans, "tool"))
    assert not has_pixels(spans)


def test_document_that_is_text_stays(recorded):
    tel, spans = recorded()
    source = {"type": "text", "media_type": "text/plain", "data": "There are four left. " * 9}
    tel.tool("read").start().end(output=source)
    assert json.loads(result_of(one(spans, "tool"))) == source


def test_mcp_result_that_is_only_structured_is_kept(recorded):
    _, spans = recorded("mcp")
    call_mcp_tool(content=[], structuredContent={"left": 4})
    assert json.loads(result_of(one(spans, "tool"))) == {"left": 4}


def test_disabled_agents_sdk_gives_its_other_processors_nothing(recorded):
    agents = pytest.importorskip("agents")
    _, spans = recorded("openai_agents")
    uploader = mock.create_autospec(agents.tracing.TracingProcessor, instance=True)
    agents.set_trace_processors([uploader])
    agents.set_tracing_disabled(True)
    try:
        with agents.trace("kept"):
            agents.set_tracing_disabled(False)
            with agents.custom_span("step"):
                pass
        with agents.trace("private", disabled=True), agents.custom_span("secret"):
            pass
    finally:
        agents.set_tracing_disabled(False)
        agents.set_trace_processors([])
    assert [span.name for span in spans()] == ["step", "invoke_workflow kept"]
    assert uploader.method_calls == []


def test_langchain_passes_on_ollamas_reason_and_bedrocks_reasoning(recorded):
    fakes = pytest.importorskip("langchain_core.language_models.fake_chat_models")
    thought = {"type": "reasoning_content", "reasoning_content": {"text": "Count them."}}
    said = fakes.AIMessage([thought], response_metadata={"done_reason": "length"})
    _, spans = recorded("langchain")
    fakes.GenericFakeChatModel(messages=iter([said])).invoke("Hi")
    chat = one(spans, "chat")
    assert chat.attributes["gen_ai.response.finish_reasons"] == ("length",)
    assert texts(chat, kind="reasoning") == ["Count them."]
