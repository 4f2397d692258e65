"""Qwen Code, which borrows Claude Code's records, and in saved sessions fills them as Gemini."""

from __future__ import annotations

from typing import Any

from runspan.coding_agents import claude, gemini
from runspan.coding_agents.agent import Agent
from runspan.coding_agents.claude_stream import ClaudeStream
from runspan.coding_agents.claude_transcript import ClaudeTranscript
from runspan.coding_agents.parser import SessionParser
from runspan.coding_agents.records import count, inner, objects, word
from runspan.coding_agents.steps import Moment
from runspan.events import Usage
from runspan.lines import Record

_TYPES = ("user", "assistant", "tool_result", "system")
_API_ERROR = "qwen-code.api_error"


class _Messages(claude.Messages):
    agent_name = "qwen-code"
    provider = None

    def usage_of(self, counts: Any) -> Usage | None:
        """Unlike Anthropic's, its input has the cache in it."""
        counts = inner(counts)
        return Usage(
            input=count(counts.get("input_tokens")),
            output=count(counts.get("output_tokens")),
            cache_read=count(counts.get("cache_read_input_tokens")),
        )

    def key_of(self, agent: Agent, message: Record) -> Any:
        """Thinking comes as a message of its own with no counts, and is part of the next call."""
        reply = agent.reply
        if reply is not None and reply.usage is None and agent.heard <= reply.step.latest:
            return reply.key
        return word(message.get("id"))


class QwenStream(ClaudeStream):
    name = "qwen-stream"
    reads = _Messages

    @staticmethod
    def recognises(record: Record) -> bool:
        return ClaudeStream.recognises(record) and "qwen_code_version" in record


class QwenTranscript(SessionParser):
    name = "qwen-transcript"
    agent_name = _Messages.agent_name

    @staticmethod
    def recognises(record: Record) -> bool:
        is_own = "parts" in inner(record, "message") or "systemPayload" in record
        return is_own and ClaudeTranscript.recognises(record)

    def read(self, record: Record, at: Moment) -> bool:
        if (kind := record.get("type")) not in _TYPES or "sessionId" not in record:
            return False
        session = self.enter(record["sessionId"], at, key=record.get("uuid"))
        parts = objects(inner(record, "message").get("parts"))
        if kind == "user":
            session.prompt(gemini.text_in(parts), at)
        elif kind == "assistant":
            _assistant(session.answering(at), record, parts, at)
        elif kind == "tool_result":
            verdict = inner(record, "toolCallResult")
            for result in filter(None, (inner(part, "functionResponse") for part in parts)):
                call_id = result.get("id") or verdict.get("callId")
                gemini.end_tool(session.answering(at), call_id, verdict.get("status"), result, at)
        elif (event := inner(record, "systemPayload", "uiEvent")).get("event.name") == _API_ERROR:
            session.answering(at).fail(event.get("error_type"), event.get("error"), at)
        return True


def _assistant(agent: Agent, record: Record, parts: list[Record], at: Moment) -> None:
    if (reply := agent.replying(record.get("uuid"), at, model=record.get("model"))) is None:
        return
    counts = inner(record, "usageMetadata")
    given, total = count(counts.get("promptTokenCount")), count(counts.get("totalTokenCount"))
    usage = Usage(
        input=given,
        output=max(total - given, 0)
        if total and given
        else count(counts.get("candidatesTokenCount")),
        cache_read=count(counts.get("cachedContentTokenCount")),
        reasoning=count(counts.get("thoughtsTokenCount")),
    )
    reply.count(usage)
    reply.parts += parts
    agent.result["output"] = gemini.text_in(parts) or agent.result.get("output")
    for call in filter(None, (inner(part, "functionCall") for part in parts)):
        agent.start_tool(call.get("name"), call.get("id"), call.get("args"), at)
