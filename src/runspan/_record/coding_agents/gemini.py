"""What Gemini CLI and the agents made from it share."""

from __future__ import annotations

import re
from typing import Any

from runspan._core.events.result import Outcome
from runspan._core.lines import Record
from runspan._record.coding_agents.agent import Agent
from runspan._record.coding_agents.records import inner, objects, word
from runspan._record.coding_agents.steps import Moment

AGENT = "gemini-cli"

_EXIT_LINE = re.compile(r"^Exit Code: (-?\d{1,9})\s*$", re.MULTILINE)
_REFUSAL = re.compile(r"User (denied|did not allow)")
_OUTCOMES: dict[Any, Outcome] = {"error": "failed", "cancelled": "cancelled"}
_FOOTER_CHARS = 400


def text_in(content: Any) -> str:
    """What was said, without the thoughts."""
    if type(content) is str:
        return content
    return "".join(word(p.get("text")) or "" for p in objects(content) if not p.get("thought"))


def end_tool(agent: Agent, call_id: Any, status: Any, result: Record, at: Moment) -> None:
    """Ends a call from its `functionResponse`. A failed command still has the status "success"."""
    response = inner(result, "response")
    output, outcome = response.get("error") or response.get("output"), _OUTCOMES.get(status, "done")
    call, text = agent.calls.get(call_id), word(output) or ""
    is_command = call is not None and call.name == "run_shell_command"
    codes = _EXIT_LINE.findall(text[-_FOOTER_CHARS:]) if is_command else []
    if outcome == "cancelled" and _REFUSAL.search(text[:200]):
        outcome = "rejected"
    if outcome == "done":
        note_sub_agent(agent, call_id, at)
    agent.end_tool(
        call_id, at, output, outcome=outcome, exit_code=int(codes[-1]) if codes else None
    )


def note_sub_agent(agent: Agent, call_id: Any, at: Moment) -> None:
    """Adds a sub-agent beneath the call, if the call launched one."""
    if (call := agent.calls.get(call_id)) and call.name == "invoke_agent":
        agent.unseen_sub_agent(call, inner(call.arguments).get("agent_name"), at)
