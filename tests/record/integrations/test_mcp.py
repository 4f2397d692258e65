"""One small run on an MCP client."""

import asyncio
import json
import sys

import pytest
from support.refund_run import (
    FAILURE,
    MODEL,
    OFFERED,
    STATUS,
    Cases,
    of_kind,
    opening,
    settled,
    tools,
)

MCP_SERVER = f"""
import anyio
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("orders", log_level="CRITICAL")

@server.tool()
def lookup(order_id: str) -> str:
    return {STATUS!r}

@server.tool()
def refund(order_id: str) -> str:
    raise ToolError({FAILURE!r})

@server.tool()
def traceparent(context: Context) -> str:
    return (context.request_context.meta or {{}}).get("traceparent", "")

@server.tool()
async def wait() -> str:
    await anyio.sleep(60)

server.run()
"""


def mcp_client():
    from mcp import Client, StdioServerParameters

    return Client(StdioServerParameters(command=sys.executable, args=["-c", MCP_SERVER]))


class TestMCP(Cases):
    """The user's loop has a scope for each tool, as a framework would. A failure raises nothing."""

    module, integrations = "mcp.server.mcpserver", ("mcp", "openai")

    def run(self, tel, model):
        openai = pytest.importorskip("openai")

        async def loop(session, create):
            messages = opening()
            while True:
                reply = await create(model=MODEL, messages=messages, tools=OFFERED)
                message = reply.choices[0].message
                if not message.tool_calls:
                    return message.content
                messages.append(message)
                for call in message.tool_calls:
                    name, given = call.function.name, json.loads(call.function.arguments)
                    with tel.tool(name, call_id=call.id):
                        text = (await session.call_tool(name, given)).content[0].text
                    messages.append({"role": "tool", "tool_call_id": call.id, "content": text})

        async def main():
            with tel.dispatch("support"):
                client = openai.AsyncOpenAI(base_url=model.url, api_key="unused")
                async with client, mcp_client() as session:
                    return await loop(session, client.chat.completions.create)

        return asyncio.run(main())

    def test_the_tools_own_span_gets_the_mcp_attributes(self, trace):
        expected = [("lookup", "tools/call"), ("refund", "tools/call")]
        assert tools(trace(), "mcp.method.name") == expected

    def test_call_with_no_tool_scope_gets_a_span_and_the_server_hears_of_it(self, recorded):
        async def main():
            async with mcp_client() as session:
                return (await session.call_tool("traceparent", {})).content[0].text

        tel, spans = recorded("mcp")
        heard = asyncio.run(main())
        (span,) = of_kind(settled(tel, spans, 0), "execute_tool")
        assert span.name == "execute_tool traceparent"
        assert heard.split("-")[1] == f"{span.context.trace_id:032x}"
