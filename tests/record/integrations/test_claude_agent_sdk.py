"""One small run on the Claude Agent SDK."""

import asyncio
import json

import pytest
from support.refund_run import (
    QUESTION,
    SYSTEM,
    Cases,
    billed,
    lookup,
    refund,
)

CLAUDE = "claude-sonnet-4-5"


class ScriptedClaude:
    """A transport that plays the command line's part, so that the real one never starts.

    It asks `model.next` for each reply, runs tools in the SDK's own MCP server and calls any hooks.
    As in real streams, each block is a message of its own that repeats its reply's usage.
    """

    def __init__(self, model):
        self.model, self.outbox = model, asyncio.Queue()
        self.hooks, self.waiting, self.turns, self.history, self.said = {}, {}, [], [], 0

    async def connect(self):
        pass

    def is_ready(self):
        return True

    async def read_messages(self):
        while (record := await self.outbox.get()) is not None:
            yield record

    async def end_input(self):
        await asyncio.gather(*self.turns)
        self.outbox.put_nowait(None)

    async def close(self):
        for turn in self.turns:
            turn.cancel()
        self.outbox.put_nowait(None)

    async def write(self, line):
        record = json.loads(line)
        if record["type"] == "control_request":
            self.hooks = record["request"].get("hooks") or self.hooks
            done = {"subtype": "success", "request_id": record["request_id"], "response": {}}
            self.outbox.put_nowait({"type": "control_response", "response": done})
        elif record["type"] == "control_response":
            self.waiting[record["response"]["request_id"]].set_result(record["response"])
        else:
            self.turns.append(asyncio.create_task(self.turn(record["message"]["content"])))

    def say(self, type, **fields):
        self.said += 1
        ids = {"session_id": "session-1", "uuid": f"record-{self.said}"}
        self.outbox.put_nowait({"type": type, "parent_tool_use_id": None, **ids, **fields})

    async def ask(self, subtype, **request):
        id = f"request-{len(self.waiting)}"
        self.waiting[id] = asyncio.get_running_loop().create_future()
        request["subtype"] = subtype
        self.outbox.put_nowait({"type": "control_request", "request_id": id, "request": request})
        return (await self.waiting[id])["response"]

    async def mcp(self, method, **params):
        message = {"jsonrpc": "2.0", "id": len(self.waiting), "method": method, "params": params}
        heard = await self.ask("mcp_message", server_name="orders", message=message)
        return heard["mcp_response"]["result"]

    async def hook(self, event, id, **fields):
        given = {"hook_event_name": event, "session_id": "session-1", "tool_use_id": id, **fields}
        for matcher in self.hooks.get(event, ()):
            for callback in matcher["hookCallbackIds"]:
                await self.ask("hook_callback", callback_id=callback, tool_use_id=id, input=given)

    async def use(self, id, name, given):
        named = {"tool_name": f"mcp__orders__{name}", "tool_input": given}
        await self.hook("PreToolUse", id, **named)
        result = await self.mcp("tools/call", name=name, arguments=given)
        content, failed = result["content"], bool(result.get("isError"))
        if failed:
            await self.hook("PostToolUseFailure", id, **named, error=content[0]["text"])
        else:
            await self.hook("PostToolUse", id, **named, tool_response=content)
        block = {"type": "tool_result", "tool_use_id": id, "content": content, "is_error": failed}
        self.history.append(block)
        self.say("user", message={"role": "user", "content": [block]})

    @staticmethod
    def usage(replies):
        input, output, cached = billed(replies)
        return {
            "input_tokens": input - cached,
            "output_tokens": output,
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": 0,
        }

    async def turn(self, prompt):
        if not self.history:
            us = {"name": "scripted", "version": "1"}
            await self.mcp(
                "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=us
            )
        self.say("system", subtype="init", model=CLAUDE, tools=[], mcp_servers=[])
        self.history.append(prompt)
        replies = []
        while not replies or replies[-1].calls:
            reply, number = self.model.next(json.dumps(self.history))
            replies.append(reply)
            blocks = [
                {"type": "tool_use", "id": id, "name": f"mcp__orders__{name}", "input": given}
                for id, name, given in reply.calls
            ]
            head = {"id": f"msg_{number}", "role": "assistant", "model": CLAUDE}
            for block in blocks or [{"type": "text", "text": reply.text}]:
                message = {**head, "content": [block], "usage": self.usage([reply])}
                self.say("assistant", message=message)
            for call in reply.calls:
                await self.use(*call)
        self.say(
            "result",
            subtype="success",
            is_error=False,
            result=reply.text,
            usage=self.usage(replies),
            num_turns=len(replies),
            duration_ms=20,
            duration_api_ms=10,
        )


def claude_options():
    from claude_agent_sdk import ClaudeAgentOptions, create_sdk_mcp_server, tool

    def offered(function):
        async def handler(given):
            return {"content": [{"type": "text", "text": function(**given)}]}

        return tool(function.__name__, function.__doc__, {"order_id": str})(handler)

    server = create_sdk_mcp_server("orders", tools=[offered(lookup), offered(refund)])
    return ClaudeAgentOptions(model=CLAUDE, system_prompt=SYSTEM, mcp_servers={"orders": server})


class TestClaudeAgentSDK(Cases):
    module, integrations = "claude_agent_sdk", ("claude_agent_sdk",)

    @pytest.fixture(autouse=True)
    def imported_early(self, library):
        """Programs say `from claude_agent_sdk import query` before they instrument anything."""
        from claude_agent_sdk import query

        self.query = query

    def run(self, tel, model):
        async def main():
            given = {"options": claude_options(), "transport": ScriptedClaude(model)}
            return [message async for message in self.query(prompt=QUESTION, **given)][-1].result

        return asyncio.run(main())
