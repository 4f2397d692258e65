"""The tokens of the Claude Agent SDK's sub-agents."""

import asyncio
import json
from functools import partial

import pytest
from support.replies import billed
from support.services import as_json

ANSWER = "Four pens"


@pytest.fixture
def answering(serve):
    """`url = answering(answer)`. `answer(path, body)` gives a JSON body, or a type and a text."""

    def reply(answer, request):
        said = answer(request.path, json.loads(request.body))
        return as_json(said) if isinstance(said, dict) else (200, said[0], said[1].encode())

    return lambda answer: serve(partial(reply, answer)).url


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
