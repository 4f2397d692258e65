"""Claude Code's saved sessions, with sub-agents inline (1.x) or in files of their own (2.x)."""

from __future__ import annotations

import re
from itertools import islice
from pathlib import Path
from typing import Any

from runspan import lines
from runspan.events import Dispatch, Workflow
from runspan.importers import claude
from runspan.importers.agent import Call, unseen_agent
from runspan.importers.claude import ClaudeAgent
from runspan.importers.parser import Parser
from runspan.importers.records import inner, text_of, word
from runspan.importers.steps import Moment, Source
from runspan.lines import Record

_BOOKKEEPING = (
    "queue-operation",
    "progress",
    "system",
    "summary",
    "file-history-snapshot",
    "attachment",
    "custom-title",
    "ai-title",
    "last-prompt",
    "permission-mode",
    "agent-name",
    "tag",
    "pr-link",
)
_AGENT_ID = re.compile(r"[\w-]{1,128}", re.ASCII)


class ClaudeTranscript(Parser):
    """A session is a workflow, and each prompt a dispatch. With `launcher`, it is one sub-agent."""

    name = "claude-transcript"

    def __init__(self, source: Source, start: Moment, launcher: Call | None = None) -> None:
        super().__init__(source, start)
        self.main: ClaudeAgent | None = None
        self._launcher = launcher
        self._session: str | None = None
        self._prompt: tuple[Any, Moment] | None = None
        self._has_main_chain = False
        self._inline: dict[Any, ClaudeAgent] = {}  # by the call that started each
        self._chains: dict[Any, ClaudeAgent] = {}  # by record
        self._followed: set[str] = set()

    @staticmethod
    def recognises(record: Record) -> bool:
        return "sessionId" in record and "uuid" in record and "parentUuid" in record

    @staticmethod
    def is_sub_agent(record: Record) -> bool:
        return record.get("isSidechain") is True

    def read(self, record: Record, at: Moment) -> bool:
        kind = record.get("type")
        inline = self._has_main_chain and self.is_sub_agent(record) and self._launcher is None
        agent = self._chains.get(record.get("parentUuid")) if inline else None
        if kind not in ("user", "assistant"):
            if agent is not None:
                self._chains[record.get("uuid")] = agent
            if record.get("subtype") == "compact_boundary" and (agent := agent or self.main):
                agent.compacted(inner(record, "compactMetadata"), at)
            return kind in _BOOKKEEPING
        if self._is_repeat(record):
            return True
        if inline:
            agent = self._chains[record.get("uuid")] = agent or self._start_inline(record, at)
        else:
            self._enter(record, at)
        if kind == "assistant":
            (agent or self._answering(at)).assistant(record, at)
        else:
            self._user(agent, record, at)
        return True

    def _is_repeat(self, record: Record) -> bool:
        """A resumed session's file may begin with a copy of an earlier one's records."""
        if (uuid := record.get("uuid")) is None:
            return False
        seen = self.source.batch.messages
        known = len(seen)
        seen.add(hash(uuid))
        return len(seen) == known

    def _enter(self, record: Record, at: Moment) -> None:
        if self._launcher is not None:
            self.main = self.main or ClaudeAgent.started_by(self._launcher, at)
            self.root = self.main.step
            return
        session = word(record.get("sessionId"))
        if self.root is None or session != self._session:
            self.finish()
            self._session = session
            self.root = self.source.start(
                Workflow(claude.AGENT), at, record.get("uuid"), session=session
            )
        self._has_main_chain |= not self.is_sub_agent(record)
        self.root.reach(at)

    def _answering(self, at: Moment) -> ClaudeAgent:
        """A prompt begins a dispatch once it is answered. Local commands never are."""
        if self.main is None or self._prompt is not None:
            assert self.root is not None
            (prompt, asked), self._prompt = self._prompt or (None, at.guessed), None
            self._end_agents()
            self.main = ClaudeAgent(self.root.child(Dispatch(claude.AGENT), asked, input=prompt))
        return self.main

    def _user(self, inline: ClaudeAgent | None, record: Record, at: Moment) -> None:
        agent, results = inline or self.main, claude.results_in(record)
        if results:
            agent = agent or self._answering(at)
            for block in results:
                self._end_sub_agent(agent, block, inner(record, "toolUseResult"), at)
                agent.tool_result(block, at)
            return
        text = text_of(record["message"].get("content"))
        if claude.is_interrupt(text):
            agent = inline or self._answering(at)
            agent.conclude("cancelled", "cancelled")
            agent.step.reach(at)
        elif agent is not None and (inline or self._launcher):
            agent.heard = at
        elif not (record.get("isMeta") or record.get("isCompactSummary")):
            self._prompt = text, at

    def _launcher_of(self, prompt: Any, call_id: Any = None) -> tuple[Any, Call | None]:
        calls = self.main.calls if self.main else {}
        for known, call in calls.items():
            asked = inner(call.arguments).get("prompt")
            if known == call_id or (asked and asked == prompt and known not in self._inline):
                return known, call
        return None, None

    def _start_inline(self, record: Record, at: Moment) -> ClaudeAgent:
        """No id links an inline sub-agent to its call, only the text of its prompt."""
        call_id, call = self._launcher_of(text_of(inner(record, "message").get("content")))
        agent = ClaudeAgent.started_by(call or Call(self._answering(at).step, None, None), at)
        self._inline[call_id or record.get("uuid")] = agent
        return agent

    def _end_sub_agent(self, agent: ClaudeAgent, block: Record, detail: Record, at: Moment) -> None:
        call_id, agent_id = block.get("tool_use_id"), detail.get("agentId")
        call = agent.calls.get(call_id)
        if call is None or call.name not in claude.SUB_AGENT_TOOLS:
            return
        if child := self._inline.pop(call_id, None):
            if block.get("is_error") and child.result["outcome"] == "done":
                child.conclude("failed")
            child.end()
        elif type(agent_id) is str and agent_id not in self._followed:
            self._followed.add(agent_id)
            name = f"agent-{agent_id}.jsonl" if _AGENT_ID.fullmatch(agent_id) else ""
            found = [path for folder in self._folders() if (path := folder / name).is_file()]
            if not (found and self._follow(found[0], call)):
                unseen_agent(call.step, claude.name_of(call), at)

    def _folders(self) -> list[Path]:
        path = self.source.path
        return [path.with_suffix("") / "subagents", path.parent] if path else []

    def _follow(self, path: Path, call: Call) -> bool:
        child = ClaudeTranscript(self.source, call.step.start, call)
        child.follow(path)
        return child.main is not None

    def _follow_unlinked(self, everything: bool) -> None:
        """A call that never returned does not name its sub-agent, but the file's start does."""
        if self._launcher is not None or self.root is None or self.source.path is None:
            return
        for path in sorted(self._folders()[0].glob("agent-*.jsonl")):
            if path.resolve() not in self.source.batch.files:
                first = _first_record(path)
                call_id = _first_record(path.with_suffix(".meta.json")).get("toolUseId")
                _, call = self._launcher_of(
                    text_of(inner(first, "message").get("content")), call_id
                )
                if call or (everything and first.get("sessionId") == self._session):
                    self._follow(path, call or Call(self.root, None, None))

    def _end_agents(self) -> None:
        if self.main is not None and self.main.calls:
            self._follow_unlinked(everything=False)
        for agent in filter(None, (*self._inline.values(), self.main)):
            agent.end()
        self._inline, self._chains = {}, {}

    def finish(self, exit_code: int | None = None) -> None:
        self._end_agents()
        if self._launcher is None and self.root is not None:
            self.main = None
            self._follow_unlinked(everything=True)
            self.root.end()
            self.root, self._prompt, self._has_main_chain = None, None, False


def _first_record(path: Path) -> Record:
    try:
        with path.open("rb") as file:
            return next((line.record for line in islice(lines.read(file), 20) if line.record), {})
    except OSError:
        return {}
