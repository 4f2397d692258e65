"""iFlow's saved sessions, which borrow Claude Code's records and have no counts."""

from __future__ import annotations

from typing import Any

from runspan._core.lines import Record
from runspan._record.coding_agents import claude, gemini
from runspan._record.coding_agents.agent import Agent
from runspan._record.coding_agents.claude_transcript import ClaudeTranscript
from runspan._record.coding_agents.records import inner, starts_with
from runspan._record.coding_agents.steps import Moment, Recent


class _Messages(claude.Messages):
    """Reads iFlow's variant of Claude Code's messages."""

    agent_name = "iflow"
    provider = None

    def __init__(self) -> None:
        super().__init__()
        self._called = Recent()

    def key_of(self, agent: Agent, message: Record) -> Any:
        """Gives no key, because iFlow splits one reply over messages with different ids."""
        return None

    def blocks_of(self, message: Record) -> list[Record]:
        """The message's blocks, without tool calls that an earlier message had."""
        return [
            block
            for block in super().blocks_of(message)
            if block.get("type") != "tool_use" or self._called.is_new(block.get("id"))
        ]

    def tool_result(self, agent: Agent, block: Record, detail: Any, at: Moment) -> None:
        if type(block.get("content")) is not dict:
            super().tool_result(agent, block, detail, at)
            return
        result = inner(block, "content", "responseParts", "functionResponse")
        gemini.end_tool(agent, block.get("tool_use_id"), inner(detail).get("status"), result, at)


class IflowTranscript(ClaudeTranscript):
    """The parser of iFlow's saved sessions."""

    name = "iflow-transcript"
    reads = _Messages
    agent_name = _Messages.agent_name

    @staticmethod
    def recognises(record: Record) -> bool:
        is_own = starts_with(record.get("sessionId"), "session-")
        return is_own and ClaudeTranscript.recognises(record)
