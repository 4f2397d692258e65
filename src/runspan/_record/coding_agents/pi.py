"""pi's saved sessions, and what it prints with `--mode json`.

A rewind adds a branch to a session's file, and all its work has happened.
"""

from __future__ import annotations

import re

from runspan._core.events import Compaction, Retry, Usage
from runspan._core.events.result import Outcome
from runspan._core.lines import Record
from runspan._core.wire.providers import provider_name
from runspan._core.wire.replies import added
from runspan._record.coding_agents.agent import Agent
from runspan._record.coding_agents.parser import SessionParser
from runspan._record.coding_agents.records import (
    amount,
    count,
    inner,
    objects,
    text_of,
    time_of,
    word,
)
from runspan._record.coding_agents.steps import Moment

_BOOKKEEPING = (
    "model_change",
    "thinking_level_change",
    "branch_summary",
    "custom",
    "custom_message",
    "label",
    "session_info",
)
_PRINTED_EVENT = re.compile(r"\w+_(start|update|end)")  # Only a message's end has news.
_EXIT_LINE = re.compile(r"Command exited with code (-?\d{1,9})\s*\Z")
_FOOTER_CHARS = 60


class PiSession(SessionParser):
    """The parser of pi's sessions."""

    name = "pi-session"
    agent_name = "pi"
    _forked_ns = 0  # A fork begins with a copy of the entries from before this.

    @staticmethod
    def recognises(record: Record) -> bool:
        has_header_fields = "id" in record and ("version" in record or "cwd" in record)
        return record.get("type") == "session" and has_header_fields

    def read(self, record: Record, at: Moment) -> bool:
        kind, message = record.get("type"), inner(record, "message")
        if kind == "session":
            self.enter(record.get("id"), at)
            self._forked_ns = at.ns if record.get("parentSession") else 0
            return True
        if kind == "message_end":
            at = at if self.source.live else self.time(message).as_estimate
        elif kind not in ("message", "compaction"):
            return kind in _BOOKKEEPING or bool(_PRINTED_EVENT.fullmatch(str(kind)))
        if at.ns < self._forked_ns:
            return True
        session, role = self.enter(None, at), message.get("role")
        if kind == "compaction":
            before = count(record.get("tokensBefore"))
            session.step.note(Compaction(unit="tokens", before=before), at)
        elif role == "user":
            session.prompt(text_of(message.get("content")), at)
        elif role == "assistant":
            _assistant(session.answering(at), message, at)
        elif role == "toolResult":
            _tool_result(session.answering(at), message, at)
        return True


def _assistant(agent: Agent, message: Record, at: Moment) -> None:
    sent_ns, reason = time_of(message), word(message.get("stopReason"))
    sent = Moment(sent_ns) if sent_ns and sent_ns <= at.ns else None
    if agent.outcome == "failed":
        agent.note(Retry(error_type="api_error"), sent or at)
    agent.end_reply()
    provider = provider_name(word(message.get("provider")))
    reply = agent.replying(None, at, model=message.get("model"), provider=provider, sent=sent)
    assert reply is not None
    reply.count(_usage(inner(message, "usage")))
    reply.parts += objects(message.get("content"))
    reply.result |= {"response_id": word(message.get("responseId")), "finish_reason": reason}
    if reason == "aborted":
        reply.result["outcome"] = "cancelled"
        agent.cancel(at)
    elif reason == "error":
        reply.result |= {"outcome": "failed", "error_type": "api_error"}
        agent.fail("api_error", message.get("errorMessage"), at)
    for block in reply.parts if agent.outcome is None else ():
        if block.get("type") == "toolCall":
            agent.start_tool(block.get("name"), block.get("id"), block.get("arguments"), at)
        elif block.get("type") == "text":
            agent.result["output"] = block.get("text")


def _tool_result(agent: Agent, message: Record, at: Moment) -> None:
    output = text_of(message.get("content"))
    footer = (word(output) or "")[-_FOOTER_CHARS:] if message.get("isError") else ""
    outcome: Outcome = "failed" if message.get("isError") else "done"
    if footer.rstrip().endswith(("Command aborted", "Operation aborted")):
        outcome = "cancelled"
    code = int(exited[1]) if (exited := _EXIT_LINE.search(footer)) else None
    agent.end_tool(message.get("toolCallId"), at, output, outcome=outcome, exit_code=code)


def _usage(counts: Record) -> Usage:
    cache_read, cache_write = count(counts.get("cacheRead")), count(counts.get("cacheWrite"))
    return Usage(
        input=added(count(counts.get("input")), cache_read, cache_write),
        output=count(counts.get("output")),
        cache_read=cache_read,
        cache_write=cache_write,
        cost=amount(inner(counts, "cost").get("total")),
    )
