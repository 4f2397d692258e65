"""Codex's saved sessions, `rollout-*.jsonl`. Each sub-agent has a file of its own."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from runspan._core.events import Compaction, Retry, Warning
from runspan._core.lines import Record
from runspan._record.coding_agents import codex
from runspan._record.coding_agents.agent import Agent, Call, Reply, agent_under
from runspan._record.coding_agents.codex_tools import Tools
from runspan._record.coding_agents.parser import SessionParser
from runspan._record.coding_agents.records import count, inner, text_of, word
from runspan._record.coding_agents.steps import Moment, Source

_TYPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
_BOOKKEEPING = ("token_usage_record", "world_state")
_THREAD_ID = re.compile(r"[\w-]{8,128}", re.ASCII)
_UUID_TIME = slice(13)  # a version 7 UUID begins with its time
_TRIES = re.compile(r"(\d{1,4})/(\d{1,4})")


class CodexRollout(SessionParser):
    """The parser of a saved session or, with a `launcher`, of one sub-agent's file."""

    name = "codex-rollout"
    agent_name = codex.AGENT

    def __init__(self, source: Source, start: Moment, launcher: Call | None = None) -> None:
        super().__init__(source, start)
        self.agent: Agent | None = None
        self._launcher = launcher
        self._tools = Tools(self._spawned)
        self._meta: Record = {}
        self._model: str | None = None
        self._total: Record = {}
        self._forked = self._in_copy = self._in_task = False
        self._counts_first: bool | None = None  # Early releases write a reply after its count.

    @staticmethod
    def recognises(record: Record) -> bool:
        return record.get("type") in _TYPES and "payload" in record

    @staticmethod
    def is_sub_agent(record: Record) -> bool:
        return "subagent" in inner(record, "payload", "source")

    def read(self, record: Record, at: Moment) -> bool:
        kind, payload = record.get("type"), inner(record, "payload")
        if kind not in _TYPES:
            return kind in _BOOKKEEPING
        if kind == "session_meta":
            self._begin(payload, at)
        elif kind == "turn_context":
            self._model = word(payload.get("model")) or self._model
        elif self._is_copied(record, payload):
            self._total = inner(payload, "info", "total_token_usage") or self._total
        elif kind == "response_item":
            self._item(payload, at)
        elif kind == "event_msg":
            self._event(payload, at)
        elif step := (self.agent and self.agent.step) or self.root:
            step.note(Compaction(summary=payload.get("message") or None), at)
        return True

    def _begin(self, meta: Record, at: Moment) -> None:
        if self._meta and meta.get("id") == self._meta.get("id"):
            return
        if self._meta and self.agent is None:  # a fork, which begins with its parent's history
            self._forked = self._in_copy = True
            return
        if self._launcher is None:
            self.enter(meta.get("id"), at)
        self._meta, self._total, self._forked = meta, {}, "forked_from_id" in meta

    def _is_copied(self, record: Record, payload: Record) -> bool:
        """Whether the record is part of the parent's history, with which a fork begins."""
        first = count(self._meta.get("subagent_history_start_ordinal"))
        if first is not None and type(ordinal := record.get("ordinal")) is int:
            self._forked = True
            return ordinal < first
        if self._in_copy and payload.get("type") == "task_started":
            turn, own = word(payload.get("turn_id")), str(self._meta.get("id"))
            self._in_copy = turn is not None and turn[_UUID_TIME] < own[_UUID_TIME]
        return self._in_copy

    def _next_prompt(self, at: Moment) -> Agent:
        """The agent for a new prompt. A sub-agent is one dispatch for all its prompts."""
        if self.agent is not None:
            self._tools.end_answered(self.agent)
        if self._launcher is None:
            self.agent = self.enter(None, at).prompt(None, at)
        elif self.agent is None:
            name = self._meta.get("agent_role") or self._meta.get("agent_nickname")
            self.agent = agent_under(self._launcher.step, name, at)
        self.agent.note_input(at)
        return self.agent

    def _event(self, event: Record, at: Moment) -> None:
        kind, item = event.get("type"), inner(event, "item")
        if kind == "task_started":
            agent = self.agent
            is_fresh = agent is not None and not (agent.has_replied or agent.outcome)
            (agent if agent and is_fresh else self._next_prompt(at)).conclude("abandoned")
            self._in_task = True
        elif kind == "user_message" or (
            kind == "item_completed" and item.get("type") == "UserMessage"
        ):
            # Within a task, a message steers it.
            agent = self.agent if self.agent and self._in_task else self._next_prompt(at)
            said = event.get("message") or text_of(item.get("content"))
            if agent.result.setdefault("input", said) != said:
                agent.steer(said)
            agent.note_input(at)
        elif kind == "token_count":
            self._count(inner(event, "info"), at)
        elif self.agent is not None:
            self._agent_event(self.agent, event, at)

    def _agent_event(self, agent: Agent, event: Record, at: Moment) -> None:
        kind = event.get("type")
        if kind == "turn_aborted":
            agent.cancel(at)
        elif kind == "task_complete" and event.get("error"):
            agent.fail("turn_failed", inner(event, "error").get("message"), at)
        elif kind == "task_complete" and agent.outcome != "failed":
            agent.conclude("done", "completed")
            agent.step.extend_to(at)
        elif kind == "error":
            agent.note(Warning(code="agent_error", message=event.get("message")), at)
            agent.fail("api_error", event.get("message"), at)
        elif kind == "stream_error":
            agent.note(_retry(event.get("message")), at)
        else:
            self._tools.event(agent, event)
        self._in_task &= kind not in ("task_complete", "turn_aborted")

    def _item(self, item: Record, at: Moment) -> None:
        kind = str(item.get("type"))
        if kind.endswith("_output"):
            self._tools.output(item, at)
        elif kind.endswith("_call") or kind == "reasoning" or item.get("role") == "assistant":
            agent = self.agent or self._next_prompt(at)
            reply = self._reply(agent, at)
            reply.result.setdefault("output", []).append(item)
            reply.step.extend_to(at)
            if kind.endswith("_call"):
                self._tools.call(agent, item, at)
            elif kind == "message":
                agent.result["output"] = text_of(item.get("content"))

    def _reply(self, agent: Agent, at: Moment) -> Reply:
        """The current model call, which is started if there is none."""
        if agent.reply is None:
            self._tools.end_answered(agent)
            provider = self._meta.get("model_provider")
            agent.replying(None, at, model=self._model, provider=provider)
            if self._in_task:
                agent.conclude("abandoned")
        assert agent.reply is not None
        return agent.reply

    def _count(self, info: Record, at: Moment) -> None:
        """Gives a token count to the current model call.

        Only a new total is a model call. These events repeat, and a full context sends zeros.
        """
        total = inner(info, "total_token_usage")
        if total == self._total or codex.usage_of(total) is None:
            return
        self._total, agent = total, self.agent or self._next_prompt(at)
        if self._counts_first is None:
            self._counts_first = agent.reply is None and not self._in_task
        if self._counts_first:
            agent.end_reply()
        self._reply(agent, at).count(codex.usage_of(inner(info, "last_token_usage")))
        if not self._counts_first:
            agent.end_reply()

    def _spawned(self, agent: Agent, call: Call, thread: Any, nickname: Any, at: Moment) -> None:
        """Reads the file of a sub-agent that a call has launched."""
        child = CodexRollout(self.source, call.step.start, call)
        if self.source.path and type(thread) is str and _THREAD_ID.fullmatch(thread):
            for path in _files_of(thread, self.source.path.parent)[:1]:
                child.follow(path)
        if child.agent is None:
            agent.unseen_sub_agent(call, nickname, at)

    def finish(self, exit_code: int | None = None) -> None:
        if self.agent is not None:
            self._tools.end_answered(self.agent)
            self.agent.end()
        session, self.session = self.session, None
        if session is not None:
            session.end(reported=None if self._forked else codex.usage_of(self._total))
            self.agent, self._in_task = None, False


def _retry(message: Any) -> Retry:
    tries = _TRIES.search(word(message) or "")
    attempt, most = map(int, tries.groups()) if tries else (None, None)
    return Retry(attempt=attempt, max_attempts=most, error_type="stream_error", message=message)


def _files_of(thread: str, folder: Path) -> list[Path]:
    """Finds a thread's file, also under another day, since a child may begin after midnight."""
    name = f"*{thread}.jsonl"
    by_day = len(folder.parts) > 3 and all(part.isdecimal() for part in folder.parts[-3:])
    return sorted(folder.glob(name)) or sorted(
        folder.parents[2].glob(f"*/*/*/{name}") if by_day else ()
    )
