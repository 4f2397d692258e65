"""The tool calls of a Codex rollout, whose results have no error flag."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from runspan._core import lines
from runspan._core.events.result import Outcome
from runspan._core.lines import Record
from runspan._record.coding_agents.agent import Agent, Call
from runspan._record.coding_agents.records import amount, exit_code, inner, text_of, time_of, word
from runspan._record.coding_agents.steps import Moment

_EXIT_LINE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d{1,9})\s*$", re.MULTILINE)
_WALL_TIME = re.compile(r"^Wall time:? (\d{1,9}(?:\.\d+)?) seconds", re.MULTILINE)
_FIRST_WORDS: dict[Outcome, tuple[str, ...]] = {
    "failed": (
        "Script failed",
        "failed in sandbox",
        "execution error",
        "apply_patch verification failed",
        "failed to parse function arguments",
        "unsupported call",
    ),
    "rejected": ("patch rejected", "exec command rejected"),
    "cancelled": ("aborted",),
}
_STATUSES: dict[Any, Outcome] = {"failed": "failed", "declined": "rejected"}
_WRAPPED = {"CommandExecution": "command", "FileChange": "changes", "McpToolCall": "arguments"}
_HEADER_CHARS = 400
_ROUNDING_S = 1.0  # A stated time is rounded, so only a larger gap shows a wait.


class Tools:
    """Pairs tool calls with their outputs, and with the events that say how they ended.

    Such an event can come after the output, so outputs wait until the model's next reply.
    `spawned(agent, call, thread, nickname, at)` is called for each sub-agent.
    """

    def __init__(self, spawned: Callable[[Agent, Call, Any, Any, Moment], None]) -> None:
        self._spawned = spawned
        self._outputs: dict[Any, tuple[Any, Moment]] = {}
        self._endings: dict[Any, Record] = {}

    def call(self, agent: Agent, item: Record, at: Moment) -> None:
        arguments = item.get("arguments", item.get("input", item.get("action")))
        if item["type"] == "function_call" and type(arguments) is str:
            arguments = lines.parse(arguments) or arguments
        call_id, name = item.get("call_id"), item.get("name") or item["type"].removesuffix("_call")
        if call_id is None:  # The provider ran it, so the reply goes on.
            agent.hosted_tool(name, arguments, at)
        else:
            agent.start_tool(name, call_id, arguments, at)

    def output(self, item: Record, at: Moment) -> None:
        self._outputs[item.get("call_id")] = text_of(item.get("output")), at

    def event(self, agent: Agent, event: Record) -> None:
        kind, item = str(event.get("type")), inner(event, "item")
        activity = item if item.get("type") == "SubAgentActivity" else event
        if activity.get("kind") == "started" and "agent_thread_id" in activity:
            call_id = activity.get("event_id") or activity.get("id")
            self._endings[call_id] = {"new_thread_id": activity["agent_thread_id"]}
        elif kind == "item_completed":
            _wrapped_tool(agent, event, item)
        elif kind.endswith("_end") and event.get("call_id") in agent.calls:
            self._endings[event["call_id"]] = event

    def end_answered(self, agent: Agent) -> None:
        """Ends each call whose output has come."""
        outputs, self._outputs = self._outputs, {}
        for call_id, (output, at) in outputs.items():
            agent.once_called(call_id, partial(self._end, agent, call_id, output, at))

    def _end(self, agent: Agent, call_id: Any, output: Any, at: Moment) -> None:
        call, ending = agent.calls[call_id], self._endings.pop(call_id, {})
        text = word(output) or ""
        fields = (text[:1] == "{" and lines.parse(text)) or {}
        header = text[:_HEADER_CHARS].partition("\nOutput:")[0]  # not what the command printed
        stated = _EXIT_LINE.search(header)
        codes = (ending.get("exit_code"), inner(fields, "metadata").get("exit_code"))
        code = next((c for c in map(exit_code, codes) if c is not None), stated and int(stated[1]))
        could_not_run = header.startswith((f"{call.name} failed:", f"{call.name} failed for "))
        outcome = _by_ending(ending) or ("failed" if could_not_run else _by_first_words(header))
        if call.name == "spawn_agent":
            thread = fields.get("agent_id") or ending.get("new_thread_id")
            if thread or fields:
                self._spawned(agent, call, thread, fields.get("nickname"), at)
            else:  # A refusal is prose.
                outcome = "failed"
        took_s = _stated_duration(header, fields)
        waited = took_s is not None and (at.ns - call.step.start.ns) / 1e9 - took_s > _ROUNDING_S
        agent.end_tool(
            call_id, at, output, outcome=outcome, exit_code=code, took_s=took_s if waited else None
        )


def _by_ending(ending: Record) -> Outcome | None:
    result = inner(ending, "result")
    failed = ending.get("success") is False or "Err" in result or inner(result, "Ok").get("isError")
    return _STATUSES.get(word(ending.get("status"))) or ("failed" if failed else None)


def _by_first_words(header: str) -> Outcome:
    return next((said for said, words in _FIRST_WORDS.items() if header.startswith(words)), "done")


def _stated_duration(header: str, fields: Record) -> float | None:
    found = _WALL_TIME.search(header)
    return float(found[1]) if found else amount(inner(fields, "metadata").get("duration_seconds"))


def _wrapped_tool(agent: Agent, event: Record, item: Record) -> None:
    """Adds a step that an `exec` script ran, as Codex reports them from release 0.147."""
    wrapper = next((call for call in reversed(agent.calls.values()) if call.name == "exec"), None)
    kind, call_id = item.get("type"), item.get("id")
    if wrapper is None or kind not in _WRAPPED or call_id in agent.calls:
        return
    started, ended = time_of(event, "started_at_ms"), time_of(event, "completed_at_ms")
    start = Moment(started) if started else wrapper.step.start.as_estimate
    arguments = {_WRAPPED[kind]: item.get(_WRAPPED[kind])}
    agent.start_tool(item.get("tool") or kind, call_id, arguments, start, under=wrapper.step)
    agent.end_tool(
        call_id,
        Moment(ended) if ended else start.as_estimate,
        item.get("aggregated_output", item.get("result")),
        outcome=_STATUSES.get(word(item.get("status")), "done"),
        exit_code=exit_code(item.get("exit_code")),
    )
