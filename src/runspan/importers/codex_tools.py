"""The tool calls of a Codex rollout, whose results have no error flag."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from runspan import lines
from runspan.importers import codex
from runspan.importers.agent import Agent
from runspan.importers.records import count, inner, text_of
from runspan.importers.steps import Moment, Step
from runspan.lines import Record

_EXIT_LINE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d{1,9})\s*$", re.MULTILINE)
_HEADER_CHARS = 400
_WRAPPED = {"CommandExecution": "command", "FileChange": "changes", "McpToolCall": "arguments"}


class Tools:
    """A verdict can come after its output, so outputs wait until the model's next reply."""

    def __init__(self, spawned: Callable[[Step, Any, Any, Moment], None]) -> None:
        self._spawned = spawned
        self._outputs: dict[Any, tuple[Any, Moment]] = {}
        self._verdicts: dict[Any, Record] = {}

    def call(self, agent: Agent, item: Record, at: Moment) -> None:
        given = item.get("arguments", item.get("input", item.get("action")))
        arguments = given
        if item["type"] == "function_call" and type(given) is str:
            arguments = lines.parse(given) or given
        call_id = item.get("call_id")
        agent.start_tool(
            item.get("name") or item["type"].removesuffix("_call"), call_id, arguments, at
        )
        if call_id is None:  # the provider ran it
            agent.end_tool(None, at.guessed)

    def output(self, agent: Agent, item: Record, at: Moment) -> None:
        self._outputs[item.get("call_id")] = text_of(item.get("output")), at

    def event(self, agent: Agent, event: Record) -> None:
        if event.get("type") == "item_completed":
            _wrapped_tool(agent, event)
        elif str(event.get("type")).endswith("_end") and event.get("call_id") in agent.calls:
            self._verdicts[event["call_id"]] = event

    def settle(self, agent: Agent) -> None:
        outputs, self._outputs = self._outputs, {}
        for call_id, (output, at) in outputs.items():
            verdict = self._verdicts.pop(call_id, {})
            fields = lines.parse(output) or {} if type(output) is str and output[:1] == "{" else {}
            codes = (
                codex.exit_code_in(verdict),
                codex.exit_code_in(inner(fields, "metadata")),
                _stated(output),
            )
            code = next((code for code in codes if code is not None), None)
            failed = verdict.get("success") is False or "Err" in inner(verdict, "result")
            if (call := agent.calls.get(call_id)) and call.name == "spawn_agent":
                thread = fields.get("agent_id") or verdict.get("new_thread_id")
                failed = not (thread or fields)  # a refusal is prose
                if not failed:
                    self._spawned(call.step, thread, fields.get("nickname"), at)
            agent.end_tool(call_id, at, output, "tool_error" if failed and not code else None, code)


def _stated(output: Any) -> int | None:
    """The exit code in an output's header. What the command printed does not count."""
    if type(output) is not str:
        return None
    found = _EXIT_LINE.search(output[:_HEADER_CHARS].partition("\nOutput:")[0])
    return int(found[1]) if found else None


def _wrapped_tool(agent: Agent, event: Record) -> None:
    """From 0.153 one `exec` call runs a script, and these events show what the script did."""
    item = inner(event, "item")
    wrapper = next((call for call in reversed(agent.calls.values()) if call.name == "exec"), None)
    started, ended = count(event.get("started_at_ms")), count(event.get("completed_at_ms"))
    kind, call_id = item.get("type"), item.get("id")
    if wrapper is None or kind not in _WRAPPED or call_id in agent.calls:
        return
    start = Moment(started * 10**6) if started else wrapper.step.start.guessed
    arguments = {_WRAPPED[kind]: item.get(_WRAPPED[kind])}
    agent.start_tool(item.get("tool") or kind, call_id, arguments, start, wrapper.step)
    code = codex.exit_code_in(item)
    error_type = "tool_error" if item.get("status") in ("failed", "declined") and not code else None
    end = Moment(ended * 10**6) if ended else start.guessed
    agent.end_tool(
        call_id, end, item.get("aggregated_output", item.get("result")), error_type, code
    )
