"""Codex's saved sessions, `rollout-*.jsonl`. Each sub-agent has a file of its own."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from runspan.events import Chat, Compaction, Dispatch, Usage, Warning, Workflow
from runspan.importers import codex
from runspan.importers.agent import Agent, unseen_agent
from runspan.importers.codex_tools import Tools
from runspan.importers.parser import Parser
from runspan.importers.records import count, inner, text_of, word
from runspan.importers.steps import Moment, Source, Step
from runspan.lines import Record

_TYPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
_BOOKKEEPING = ("token_usage_record", "world_state")
_THREAD_ID = re.compile(r"[\w-]{8,128}", re.ASCII)
_UUID_TIME = slice(13)  # a version 7 UUID begins with its time


class CodexRollout(Parser):
    """A session is a workflow, and each prompt a dispatch. With `launcher`, it is one sub-agent."""

    name = "codex-rollout"

    def __init__(self, source: Source, start: Moment, launcher: Step | None = None) -> None:
        super().__init__(source, start)
        self.agent: Agent | None = None
        self._launcher = launcher
        self._tools = Tools(self._spawned)
        self._meta: Record = {}
        self._model: str | None = None
        self._items: list[Record] = []  # what the model has said since its last token count
        self._said_at = start
        self._total: Record = {}
        self._forked = self._in_copy = self._answered = False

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
        else:
            self._working(at).step.note(Compaction(summary=payload.get("message") or None), at)
        return True

    def _begin(self, meta: Record, at: Moment) -> None:
        if self._meta and meta.get("id") == self._meta.get("id"):
            return
        if self._meta and self.agent is None:  # a fork, which begins with its parent's history
            self._forked = self._in_copy = True
            return
        if self._launcher is None:
            self.finish()
            session = word(meta.get("id"))
            self.root = self.source.start(Workflow(codex.AGENT), at, session, session=session)
        self._meta, self._total, self._forked = meta, {}, False

    def _is_copied(self, record: Record, payload: Record) -> bool:
        first, ordinal = (
            count(self._meta.get("subagent_history_start_ordinal")),
            record.get("ordinal"),
        )
        if first is not None and type(ordinal) is int:
            self._forked = True
            return ordinal < first
        if self._in_copy and payload.get("type") == "task_started":
            turn, own = word(payload.get("turn_id")), str(self._meta.get("id"))
            self._in_copy = turn is not None and turn[_UUID_TIME] < own[_UUID_TIME]
        return self._in_copy

    def _working(self, at: Moment) -> Agent:
        if self.agent is None:
            if self.root is None and self._launcher is None:
                self._begin({}, at)
            name = word(self._meta.get("agent_role")) or word(self._meta.get("agent_nickname"))
            above = self._launcher or self.root
            assert above is not None
            default = "sub-agent" if self._launcher else codex.AGENT
            self.agent = Agent(above.child(Dispatch(name or default), at))
            self.root = self.root or self.agent.step
        return self.agent

    def _prompted(self, at: Moment) -> Agent:
        if self._answered and self._launcher is None:
            self._end_agent()
        agent = self._working(at)
        agent.heard = at
        return agent

    def _event(self, event: Record, at: Moment) -> None:
        kind = event.get("type")
        if kind == "task_started":
            self._prompted(at).conclude("abandoned")
        elif kind == "user_message":
            # Between `task_started` and `task_complete`, a message steers the running task.
            steering = self.agent is not None and self.agent.result["outcome"] == "abandoned"
            agent = self._working(at) if steering else self._prompted(at)
            agent.result.setdefault("input", event.get("message"))
            agent.heard = at
        elif kind == "token_count":
            self._count(inner(event, "info"), at)
        elif self.agent is None:
            return
        elif kind in ("task_complete", "turn_aborted"):
            self._answered = True
            self.agent.step.reach(at)
            if kind == "turn_aborted":
                self.agent.conclude("cancelled", "cancelled")
            elif event.get("error"):
                said = inner(event, "error").get("message")
                self.agent.conclude("failed", "error", error_type="turn_failed", error_message=said)
            else:
                self.agent.conclude("done", "completed")
        elif kind in ("error", "stream_error"):
            self.agent.step.note(Warning("agent_error", event.get("message")), at)
        else:
            self._tools.event(self.agent, event)

    def _item(self, item: Record, at: Moment) -> None:
        kind = str(item.get("type"))
        if kind.endswith("_output"):
            self._tools.output(self._working(at), item, at)
        elif kind.endswith("_call") or kind == "reasoning" or item.get("role") == "assistant":
            agent = self._replying(at)
            self._items.append(item)
            self._said_at = at
            if kind.endswith("_call"):
                self._tools.call(agent, item, at)
            elif kind == "message":
                agent.result["output"] = text_of(item.get("content"))

    def _replying(self, at: Moment) -> Agent:
        agent, self._answered = self._working(at), True
        if not self._items:
            self._tools.settle(agent)
            agent.next_turn(min(max(agent.heard, (agent.turn or agent.step).latest), at).guessed)
        assert agent.turn is not None
        agent.turn.reach(at)
        return agent

    def _count(self, info: Record, at: Moment) -> None:
        """Only a new total is a model call. These events repeat, and a full context sends zeros."""
        total = inner(info, "total_token_usage")
        if total == self._total or not (total.get("input_tokens") or total.get("output_tokens")):
            return
        self._total, ended = total, self._said_at if self._items else at
        turn = self._replying(ended).turn
        assert turn is not None
        items, self._items = self._items, []
        chat = turn.child(Chat(self._model, word(self._meta.get("model_provider"))), turn.start)
        chat.end(ended, usage=codex.usage_of(inner(info, "last_token_usage")), output=items or None)

    def _spawned(self, call: Step, thread: Any, nickname: Any, at: Moment) -> None:
        child = CodexRollout(self.source, call.start, call)
        if self.source.path and type(thread) is str and _THREAD_ID.fullmatch(thread):
            for path in _files_of(thread, self.source.path.parent)[:1]:
                child.follow(path)
        if child.root is None:
            unseen_agent(call, word(nickname) or "sub-agent", at)

    def _end_agent(self) -> None:
        if self.agent is not None:
            self._tools.settle(self.agent)
            self.agent.end()
        self.agent, self._items, self._answered = None, [], False

    def finish(self, exit_code: int | None = None) -> None:
        self._end_agent()
        if self._launcher is None and self.root is not None:
            reported: Usage | None = None if self._forked else codex.usage_of(self._total)
            self.root.end(usage=reported)
            self.root = None


def _files_of(thread: str, folder: Path) -> list[Path]:
    """Rollouts are filed by year, month and day, and a child may begin after midnight."""
    name = f"*{thread}.jsonl"
    by_day = len(folder.parts) > 3 and all(part.isdecimal() for part in folder.parts[-3:])
    return sorted(folder.glob(name)) or sorted(
        folder.parents[2].glob(f"*/*/*/{name}") if by_day else ()
    )
