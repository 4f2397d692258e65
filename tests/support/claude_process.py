"""Stands in for the `claude` program, which the Agent SDK would start.

It asks the loopback model for each reply, runs the tools itself, and says what the program would.
"""

import asyncio
import itertools
import json
import os
from urllib.error import HTTPError
from urllib.request import urlopen

from claude_agent_sdk import Transport


def ask_the_model():
    with urlopen(f"{os.environ['OPENAI_BASE_URL']}/completions", b"{}") as reply:
        body = json.load(reply)
    usage = body["usage"]
    counts = {"input_tokens": usage["prompt_tokens"], "output_tokens": usage["completion_tokens"]}
    return body["choices"][0]["message"], counts


def blocks_of(message):
    calls = [
        {
            "type": "tool_use",
            "id": call["id"],
            "name": call["function"]["name"],
            "input": json.loads(call["function"]["arguments"]),
        }
        for call in message["tool_calls"] or ()
    ]
    return calls or [{"type": "text", "text": message["content"]}]


class ClaudeProcess(Transport):
    """It stops its work at the end of a `with` block."""

    def __init__(self, tools):
        self._tools = {tool.__name__: tool for tool in tools}
        self._output, self._runs, self._serial = asyncio.Queue(), [], itertools.count()

    async def connect(self):
        pass

    def is_ready(self):
        return True

    async def write(self, data):
        given = json.loads(data)
        if given["type"] == "control_request":
            response = {"subtype": "success", "request_id": given["request_id"], "response": {}}
            self._say("control_response", response=response)
        else:
            self._runs.append(asyncio.ensure_future(self._run()))

    async def read_messages(self):
        while record := await self._output.get():
            yield record

    async def end_input(self):
        await asyncio.wait(self._runs)
        self._output.put_nowait(None)

    async def close(self):
        self._output.put_nowait(None)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for run in self._runs:
            run.cancel()

    def _say(self, kind, **fields):
        ids = {"uuid": f"u{next(self._serial)}", "session_id": "s-1", "parent_tool_use_id": None}
        self._output.put_nowait({"type": kind, **ids, **fields})

    def _reply(self, blocks, usage, model="m", **more):
        head = {"id": f"m{next(self._serial)}", "role": "assistant", "model": model}
        self._say("assistant", message=head | {"content": blocks, "usage": usage}, **more)

    async def _run(self):
        self._say("system", subtype="init", model="m", tools=list(self._tools))
        total, answer, failed = {"input_tokens": 0, "output_tokens": 0}, None, False
        while answer is None:
            try:
                message, usage = await asyncio.to_thread(ask_the_model)
            except HTTPError as error:
                answer, failed = f"API Error: {error.code}", True
                text, nothing = [{"type": "text", "text": answer}], dict.fromkeys(total, 0)
                self._reply(text, nothing, model="<synthetic>", error="invalid_request")
                break
            total = {name: count + usage[name] for name, count in total.items()}
            self._reply(blocks := blocks_of(message), usage)
            answer = blocks[0].get("text")
            for call in blocks if answer is None else ():
                await self._use(call)
        await asyncio.sleep(0.01)
        times = {"duration_ms": 5, "duration_api_ms": 4, "num_turns": 2}
        self._say("result", subtype="success", is_error=failed, result=answer, usage=total, **times)

    async def _use(self, call):
        try:
            result = {
                "content": await asyncio.to_thread(self._tools[call["name"]], **call["input"])
            }
        except LookupError as error:
            result = {"content": repr(error), "is_error": True}
        block = {"type": "tool_result", "tool_use_id": call["id"], **result}
        self._say("user", message={"role": "user", "content": [block]})
