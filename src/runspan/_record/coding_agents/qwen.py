"""Qwen Code, which borrows Claude Code's records, and in saved sessions fills them as Gemini."""

from __future__ import annotations

from typing import Any

from runspan._core.events import Usage
from runspan._core.lines import Record
from runspan._record.coding_agents import claude, gemini
from runspan._record.coding_agents.agent import Agent, agent_under
from runspan._record.coding_agents.claude_stream import ClaudeStream
from runspan._record.coding_agents.claude_transcript import ClaudeTranscript
from runspan._record.coding_agents.parser import SessionParser
from runspan._record.coding_agents.records import count, inner, objects, word
from runspan._record.coding_agents.session import Session
from runspan._record.coding_agents.steps import Moment, Source

_TYPES = ("user", "assistant", "tool_result", "system")
_API_ERROR, _API_RESPONSE = "qwen-code.api_error", "qwen-code.api_response"
_COUNTS = {
    "promptTokenCount": "input_token_count",
    "candidatesTokenCount": "output_token_count",
    "cachedContentTokenCount": "cached_content_token_count",
    "thoughtsTokenCount": "thoughts_token_count",
    "totalTokenCount": "total_token_count",
}


class _Messages(claude.Messages):
    """Reads Qwen Code's variant of Claude Code's messages."""

    agent_name = "qwen-code"
    provider = None

    def usage_of(self, counts: Any) -> Usage | None:
        """A call's tokens. Unlike Anthropic's, Qwen's input count includes the cache."""
        counts = inner(counts)
        return Usage(
            input=count(counts.get("input_tokens")),
            output=count(counts.get("output_tokens")),
            cache_read=count(counts.get("cache_read_input_tokens")),
        )

    def key_of(self, agent: Agent, message: Record) -> Any:
        """The call's key. Thinking comes as a message with no counts, and joins the next."""
        reply = agent.reply
        if reply is not None and reply.usage is None and agent.last_input_at <= reply.step.latest:
            return reply.key
        return word(message.get("id"))


class QwenStream(ClaudeStream):
    """The parser of Qwen Code's stream."""

    name = "qwen-stream"
    reads = _Messages

    @staticmethod
    def recognises(record: Record) -> bool:
        return ClaudeStream.recognises(record) and "qwen_code_version" in record


class QwenTranscript(SessionParser):
    """The parser of Qwen Code's saved sessions."""

    name = "qwen-transcript"
    agent_name = _Messages.agent_name

    def __init__(self, source: Source, start: Moment) -> None:
        super().__init__(source, start)
        self._sub_agents: dict[str, Agent] = {}

    @staticmethod
    def recognises(record: Record) -> bool:
        is_own = "parts" in inner(record, "message") or "systemPayload" in record
        return is_own and ClaudeTranscript.recognises(record)

    def read(self, record: Record, at: Moment) -> bool:
        if (kind := record.get("type")) not in _TYPES or "sessionId" not in record:
            return False
        session = self.enter(record["sessionId"], at, key=record.get("uuid"))
        parts = objects(inner(record, "message").get("parts"))
        if kind in ("user", "tool_result"):
            self._end_sub_agents()
        if kind == "user":
            session.prompt(gemini.text_in(parts), at)
        elif kind == "assistant":
            _assistant(session.answering(at), record, parts, at)
        elif kind == "tool_result":
            verdict = inner(record, "toolCallResult")
            for result in filter(None, (inner(part, "functionResponse") for part in parts)):
                call_id = result.get("id") or verdict.get("callId")
                gemini.end_tool(session.answering(at), call_id, verdict.get("status"), result, at)
        else:
            self._telemetry(session, inner(record, "systemPayload", "uiEvent"), at)
        return True

    def _telemetry(self, session: Session, event: Record, at: Moment) -> None:
        """Reads a telemetry event, which is the only record of a sub-agent's calls."""
        kind, name = event.get("event.name"), word(event.get("subagent_name"))
        if kind == _API_ERROR:
            agent = self._sub_agent(session, name, at) if name else session.answering(at)
            agent.fail(event.get("error_type"), event.get("error"), at)
        elif kind == _API_RESPONSE and name:
            took_ms = count(event.get("duration_ms"))
            sent = Moment(at.ns - took_ms * 10**6) if took_ms else at.as_estimate
            agent = self._sub_agent(session, name, sent)
            agent.end_reply()
            if reply := agent.replying(None, at, model=event.get("model"), sent=sent):
                reply.count(_usage({own: event.get(told) for own, told in _COUNTS.items()}))

    def _sub_agent(self, session: Session, name: str, at: Moment) -> Agent:
        if name not in self._sub_agents:
            calls = session.agent.calls.values() if session.agent else ()
            above = next(
                (call.step for call in calls if claude.name_of(call) == name), session.step
            )
            self._sub_agents[name] = agent_under(above, name, max(at, above.start))
        return self._sub_agents[name]

    def _end_sub_agents(self) -> None:
        while self._sub_agents:
            self._sub_agents.popitem()[1].end()

    def finish(self, exit_code: int | None = None) -> None:
        self._end_sub_agents()
        super().finish(exit_code)


def _usage(counts: Record) -> Usage:
    given, total = count(counts.get("promptTokenCount")), count(counts.get("totalTokenCount"))
    stated = count(counts.get("candidatesTokenCount"))
    return Usage(
        input=given,
        output=max(total - given, 0) if total and given else stated,
        cache_read=count(counts.get("cachedContentTokenCount")),
        reasoning=count(counts.get("thoughtsTokenCount")),
    )


def _assistant(agent: Agent, record: Record, parts: list[Record], at: Moment) -> None:
    if (reply := agent.replying(record.get("uuid"), at, model=record.get("model"))) is None:
        return
    reply.count(_usage(inner(record, "usageMetadata")))
    reply.parts += parts
    agent.result["output"] = gemini.text_in(parts) or agent.result.get("output")
    for call in filter(None, (inner(part, "functionCall") for part in parts)):
        agent.start_tool(call.get("name"), call.get("id"), call.get("args"), at)
