"""Gemini CLI's saved chats: one document, or a header and then a line for each change."""

from __future__ import annotations

from typing import Any

from runspan._core.lines import Record
from runspan._core.wire import gemini as api
from runspan._record.coding_agents import gemini
from runspan._record.coding_agents.agent import Agent
from runspan._record.coding_agents.parser import WRONG_SHAPE, SessionParser
from runspan._record.coding_agents.records import count, inner, objects, starts_with
from runspan._record.coding_agents.steps import Moment, Recent, Source

_TYPES = ("user", "gemini", "info", "error", "warning")
_NO_PROMPTS = ("I ran the following shell command", "<session_context>")
_FINAL_STATUSES = ("success", "error", "cancelled")
_API_NAMES = {
    "input": "promptTokenCount",
    "tool": "toolUsePromptTokenCount",
    "output": "candidatesTokenCount",
    "thoughts": "thoughtsTokenCount",
    "cached": "cachedContentTokenCount",
}
_HELD_MESSAGES = 16


class GeminiChat(SessionParser):
    """The parser of Gemini CLI's saved chats.

    A message is written again when its tools finish, so the latest few are held back.
    """

    name = "gemini-chat"
    agent_name = gemini.AGENT

    def __init__(self, source: Source, start: Moment) -> None:
        super().__init__(source, start)
        self._held: dict[Any, Record] = {}
        self._seen = Recent()

    @staticmethod
    def recognises(record: Record) -> bool:
        return "sessionId" in record and "projectHash" in record

    def read(self, record: Record, at: Moment) -> bool:
        if self.recognises(record):
            self.enter(record["sessionId"], self.time(record, "startTime"))
            for message in objects(record.get("messages")):
                self._hold(message)
        elif record.get("type") in _TYPES and "id" in record:
            self.enter(None, at)
            self._hold(record)
        else:
            return "$set" in record or "$rewindTo" in record  # Neither is new work.
        return True

    def _hold(self, message: Record) -> None:
        self._held[message.get("id") or object()] = message
        self._read_all_but(_HELD_MESSAGES)

    def _read_all_but(self, kept: int) -> None:
        """Reads the messages that are held back, except for the newest `kept`."""
        while len(self._held) > kept:
            message = self._held.pop(next(iter(self._held)))
            if "id" not in message or self._seen.is_new(str(message["id"])):
                try:
                    self._read_message(message, self.time(message))
                except WRONG_SHAPE:  # The line that is being read is not the one at fault.
                    self.source.report._skip("message in another shape")

    def _read_message(self, message: Record, at: Moment) -> None:
        session, kind = self.enter(None, at), message.get("type")
        text = gemini.text_in(message.get("content"))
        if kind == "gemini":
            self._reply(session.answering(at), message, text, at)
        elif kind == "user" and starts_with(text, "/"):
            session.offer(text, at)
        elif kind == "user" and text and not starts_with(text, *_NO_PROMPTS):
            session.prompt(text, at)
        elif (agent := session.agent) is None or session.is_between_prompts:
            return
        elif kind == "error":
            agent.fail("api_error", text, at)
        elif kind == "info" and starts_with(text, "Request cancelled"):
            agent.cancel(at)

    def _reply(self, agent: Agent, message: Record, text: str, at: Moment) -> None:
        calls, tokens = objects(message.get("toolCalls")), inner(message, "tokens")
        agent.end_reply()
        if reply := agent.replying(None, at, model=message.get("model")):
            reply.count(api.usage_of({n: count(tokens.get(key)) for key, n in _API_NAMES.items()}))
            reply.parts += [{"text": text}] if text else []
            reply.parts += [{"functionCall": _asked(call)} for call in calls]
        agent.result["output"] = text or agent.result.get("output")
        if agent.outcome in (None, "abandoned"):  # A reply is saved before its tools have finished.
            agent.conclude(None if text or calls else "abandoned")
        for call in calls:
            began = at.as_estimate if len(calls) > 1 else at
            agent.start_tool(call.get("name"), call.get("id"), call.get("args"), began)
            if call.get("status") in _FINAL_STATUSES:
                result = inner(next(iter(objects(call.get("result"))), None), "functionResponse")
                ended = max(self.time(call), at) if "timestamp" in call else at.as_estimate
                gemini.end_tool(agent, call.get("id"), call["status"], result, ended)
        if calls and all(call.get("status") == "cancelled" for call in calls):
            agent.cancel(at)

    def finish(self, exit_code: int | None = None) -> None:
        if self.session is not None:
            self._read_all_but(0)
        super().finish()


def _asked(call: Record) -> Record:
    return {name: call.get(name) for name in ("id", "name", "args")}
