"""What Claude Code's stream and its saved sessions share: messages of the Anthropic API."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from runspan.events import Chat, Compaction, Dispatch, Usage, Warning
from runspan.events.result import Outcome
from runspan.importers.agent import Agent, Call
from runspan.importers.records import count, inner, objects, text_of, word
from runspan.importers.steps import Moment, Step
from runspan.lines import Record

AGENT = "claude-code"
SUB_AGENT_TOOLS = ("Task", "Agent")

_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
)


def usage_of(
    fresh: int | None, output: int | None, cache_read: int | None, cache_write: int | None
) -> Usage:
    """Anthropic counts the cache apart from the input."""
    given = [n for n in (fresh, cache_read, cache_write) if n is not None]
    return Usage(sum(given) if given else None, output, cache_read, cache_write)


def results_in(record: Record) -> list[Record]:
    blocks = objects(inner(record, "message").get("content"))
    return [block for block in blocks if block.get("type") == "tool_result"]


def is_interrupt(text: Any) -> bool:
    return type(text) is str and text.startswith("[Request interrupted by user")


def name_of(call: Call) -> str:
    return word(inner(call.arguments).get("subagent_type")) or "sub-agent"


@dataclass
class Reply:
    """One model call, gathered from the several records that share its id."""

    id: str | None
    step: Step
    counts: dict[str, int] = field(default_factory=dict)
    blocks: list[Record] = field(default_factory=list)
    result: dict[str, Any] = field(default_factory=dict)

    def update(self, usage: Record, stop_reason: Any, at: Moment) -> None:
        counts = self.counts
        for name in _COUNTS:
            if (number := count(usage.get(name))) is not None and number >= counts.get(name, 0):
                counts[name] = number
        if thinking := count(inner(usage, "output_tokens_details").get("thinking_tokens")):
            counts["thinking"] = thinking
        if word(stop_reason):
            self.result["finish_reason"] = stop_reason
        self.step.reach(at)

    def usage(self) -> Usage | None:
        if not self.counts:
            return None
        parts = usage_of(*map(self.counts.get, _COUNTS))
        thinking = self.counts.get("thinking")
        return Usage(parts.input, parts.output, parts.cache_read, parts.cache_write, thinking)


class ClaudeAgent(Agent):
    def __init__(self, step: Step, outcome: Outcome = "done") -> None:
        super().__init__(step, outcome)
        self.reply: Reply | None = None
        self.input_tokens = 0
        self._answered: set[str | None] = set()

    @classmethod
    def started_by(
        cls, call: Call, at: Moment, outcome: Outcome = "done", name: str | None = None
    ) -> ClaudeAgent:
        prompt = inner(call.arguments).get("prompt")
        return cls(call.step.child(Dispatch(name or name_of(call)), at, input=prompt), outcome)

    def reply_for(self, message: Record, at: Moment) -> Reply | None:
        """None if the message's call has already been counted."""
        message_id, model = word(message.get("id")), word(message.get("model"))
        reply = self.reply
        if (
            reply is None
            or reply.id != message_id
            or (message_id is None and self.heard > reply.step.start)
        ):
            if message_id is not None and message_id in self._answered:
                return None
            self.end_reply()
            self._answered.add(message_id)
            sent = min(max(self.heard, (self.turn or self.step).latest), at).guessed
            reply = self.reply = Reply(
                message_id, self.next_turn(sent).child(Chat(model, "anthropic"), sent)
            )
            reply.result = {"response_id": message_id, "response_model": model}
        reply.update(inner(message, "usage"), message.get("stop_reason"), at)
        return reply

    def assistant(self, record: Record, at: Moment) -> None:
        message = record["message"]
        blocks = objects(message.get("content"))
        if message.get("model") == "<synthetic>":
            if record.get("isApiErrorMessage") or record.get("error"):
                self.step.note(Warning("api_error", text_of(blocks), "error"), at)
                self.step.reach(at)
                self.conclude("failed", error_type="api_error", error_message=text_of(blocks))
            return
        if self.result.get("error_type") == "api_error":
            self.conclude("done")
        if reply := self.reply_for(message, at):
            reply.blocks += blocks
            if record.get("aborted"):
                reply.result["outcome"] = "cancelled"
        for block in blocks:
            if block.get("type") == "tool_use":
                self.start_tool(block.get("name"), block.get("id"), block.get("input"), at)
            elif block.get("type") == "text":
                self.result["output"] = block.get("text")

    def tool_result(self, block: Record, at: Moment) -> None:
        error_type = "tool_error" if block.get("is_error") else None
        self.end_tool(block.get("tool_use_id"), at, text_of(block.get("content")), error_type)

    def compacted(self, details: Record, at: Moment) -> None:
        before = count(details.get("pre_tokens", details.get("preTokens")))
        after = count(details.get("post_tokens", details.get("postTokens")))
        self.step.note(Compaction(word(details.get("trigger")), "tokens", before, after), at)

    def end_reply(self) -> None:
        reply, self.reply = self.reply, None
        if reply is not None:
            usage = reply.usage()
            self.input_tokens += (usage and usage.input) or 0
            output = [{"role": "assistant", "content": reply.blocks}] if reply.blocks else None
            reply.step.end(usage=usage, output=output, **reply.result)

    def end(self, at: Moment | None = None) -> None:
        self.end_reply()
        super().end(at)
