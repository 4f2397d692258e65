"""The Claude Agent SDK's messages, as the `stream-json` records that they were parsed from."""

from __future__ import annotations

import time
from typing import Any

from runspan._core.lines import Line, Record
from runspan._record.coding_agents.claude_stream import ClaudeStream
from runspan._record.coding_agents.steps import Moment, Recorder, Source

_TYPES = {
    "AssistantMessage": "assistant",
    "UserMessage": "user",
    "ResultMessage": "result",
    "SystemMessage": "system",
    "StreamEvent": "stream_event",
    "RateLimitEvent": "rate_limit_event",
}
_BLOCKS = {
    "TextBlock": "text",
    "ThinkingBlock": "thinking",
    "ToolUseBlock": "tool_use",
    "ToolResultBlock": "tool_result",
}


def record_of(message: Any) -> Record:
    names = [kind.__name__ for kind in type(message).__mro__]
    kind = next((_TYPES[name] for name in names if name in _TYPES), None)
    if kind is None:
        return {"type": names[0]}
    fields = {"session_id": None, **vars(message), "type": kind}
    if kind == "system":
        return {**fields, **message.data}
    if kind == "result":
        fields["modelUsage"] = fields.get("model_usage")
    elif kind in ("assistant", "user"):
        content = message.content
        if not isinstance(content, str):
            content = [
                {**vars(b), "type": _BLOCKS.get(type(b).__name__, "unknown")} for b in content
            ]
        fields["message"] = {**fields, "id": fields.get("message_id"), "content": content}
    return fields


class ClaudeMessages(ClaudeStream):
    """Reads the messages of one conversation as they arrive. `finish` ends each prompt's run."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__(Source(recorder=recorder, live=True), Moment(time.time_ns()))
        self.is_answered = False

    def ask(self, prompt: Any, *, model: Any, system: Any) -> None:
        """Starts a run with its prompt, which the stream itself does not repeat."""
        opening = {"model": model, "session_id": self._session}
        agent = self.main(opening, Moment(time.time_ns()))
        agent.result |= {"input": prompt, "system": system}

    def read_message(self, message: Any) -> None:
        record = record_of(message)
        if record["type"] == "system" and self.agent is None:
            return
        if session := record.get("session_id"):
            self._session = session
        self.take(Line(number=0, record=record, text=""), time.time_ns())
        if record["type"] == "result" or record.get("subtype") == "init":
            self.is_answered = record["type"] == "result"

    @property
    def has_work_in_background(self) -> bool:
        return any(not agent.ended for agent in self._sub_agents.values())

    def finish(self, exit_code: int | None = None) -> None:
        """Ends the run. The process's totals go on, so each run states what it added."""
        later = self.totals.from_now()
        super().finish(exit_code)
        self.totals, self.is_answered = later, False
