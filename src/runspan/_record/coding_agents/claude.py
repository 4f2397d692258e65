"""What Claude Code's stream and its saved sessions share: messages of the Anthropic API."""

from __future__ import annotations

import re
from typing import Any

from runspan._core.events import Compaction, Usage, Warning
from runspan._core.events.result import Outcome
from runspan._core.lines import Record
from runspan._core.wire import anthropic
from runspan._record.coding_agents.agent import Agent, Call, Reply
from runspan._record.coding_agents.records import (
    amount,
    count,
    counts_in,
    inner,
    objects,
    starts_with,
    text_of,
    word,
)
from runspan._record.coding_agents.steps import Moment

SUB_AGENT_TOOLS = ("Task", "Agent")

_EXIT_LINE = re.compile(r"Exit code (\d{1,9})\b")


class Messages:
    """Reads Claude Code's messages. Agents that borrow its format change what differs."""

    agent_name = "claude-code"
    provider: str | None = "anthropic"

    def __init__(self) -> None:
        self._last_counts: Any = None
        self._last_usage: Usage | None = None

    def usage_of(self, counts: Any) -> Usage | None:
        if counts != self._last_counts:  # Each block of a reply repeats them.
            self._last_counts, self._last_usage = counts, anthropic.usage_of(counts_in(counts))
        return self._last_usage

    def key_of(self, agent: Agent, message: Record) -> Any:
        """What the records of one model call have in common."""
        return word(message.get("id"))

    def reply_to(self, agent: Agent, message: Record, at: Moment) -> Reply | None:
        """The model call that an assistant message belongs to, updated with its counts."""
        model = word(message.get("model"))
        reply = agent.replying(self.key_of(agent, message), at, model=model, provider=self.provider)
        if reply is not None:
            reply.result["response_id"] = word(message.get("id"))
            reply.result["response_model"] = model
            self.update(reply, message.get("usage"), message.get("stop_reason"))
        return reply

    def update(self, reply: Reply, counts: Any, stop_reason: Any) -> None:
        reply.count(self.usage_of(counts))
        if word(stop_reason):
            reply.result["finish_reason"] = stop_reason

    def assistant(self, agent: Agent, record: Record, at: Moment) -> None:
        """Reads an assistant record: its reply, its tool calls, or an API error."""
        message = record["message"]
        blocks = self.blocks_of(message)
        if message.get("model") == "<synthetic>":
            if record.get("isApiErrorMessage") or record.get("error"):
                agent.note(Warning(code="api_error", message=text_of(blocks), level="error"), at)
                agent.fail("api_error", text_of(blocks), at)
            return
        if reply := self.reply_to(agent, message, at):
            reply.parts += blocks
            if record.get("aborted"):
                reply.result["outcome"] = "cancelled"
        for block in blocks:
            if block.get("type") == "tool_use":
                agent.start_tool(block.get("name"), block.get("id"), block.get("input"), at)
            elif block.get("type") == "text":
                agent.result["output"] = block.get("text")

    def blocks_of(self, message: Record) -> list[Record]:
        return objects(message.get("content"))

    def tool_result(self, agent: Agent, block: Record, detail: Any, at: Moment) -> None:
        """Ends a tool call from its result block and Claude Code's own `detail` of it."""
        text, stated = text_of(block.get("content")), inner(detail)
        outcome = _outcome(block, text, detail)
        exited = outcome == "failed" and type(text) is str and _EXIT_LINE.match(text)
        took_s = None
        if "durationMs" in stated or "durationSeconds" in stated:
            milliseconds = amount(stated.get("durationMs"))
            took_s = milliseconds / 1000 if milliseconds else amount(stated.get("durationSeconds"))
        agent.end_tool(
            block.get("tool_use_id"),
            at,
            text,
            outcome=outcome,
            error_type="tool_error",
            exit_code=int(exited[1]) if exited else None,
            took_s=took_s,
        )


_REFUSALS = ("The user doesn't want to", "Permission for this action was denied by the Claude Code")


def _outcome(block: Record, text: Any, detail: Any) -> Outcome:
    if inner(detail).get("interrupted") is True:
        return "cancelled"
    if not block.get("is_error"):
        return "done"
    if starts_with(text, *_REFUSALS) or detail == "User rejected tool use":
        return "rejected"
    is_stopped = type(text) is str and "[Request interrupted by user" in text[:80]
    return "cancelled" if is_stopped else "failed"


def results_in(record: Record) -> list[Record]:
    blocks = objects(inner(record, "message").get("content"))
    return [block for block in blocks if block.get("type") == "tool_result"]


def is_interrupt(text: Any) -> bool:
    return starts_with(text, "[Request interrupted by user")


def name_of(call: Call | None) -> Any:
    """The name of the sub-agent that a call launches."""
    return call and inner(call.arguments).get("subagent_type")


def prompt_of(call: Call | None) -> Any:
    """The prompt of the sub-agent that a call launches."""
    return call and inner(call.arguments).get("prompt")


def compaction(details: Record) -> Compaction:
    return Compaction(
        strategy=word(details.get("trigger")),
        unit="tokens",
        before=count(details.get("pre_tokens", details.get("preTokens"))),
        after=count(details.get("post_tokens", details.get("postTokens"))),
    )
