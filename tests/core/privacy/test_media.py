"""Media stays in, and the text beside it leaves."""

import asyncio
import json

import pytest
from support.replies import one, root, texts

HOST = "models.test"
HI = [{"role": "user", "content": "Hi"}]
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
