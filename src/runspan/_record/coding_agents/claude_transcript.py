"""Claude Code's saved sessions, with sub-agents inline (1.x) or in files of their own (2.x)."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from runspan._core.events import Retry
from runspan._core.lines import Record
from runspan._record.coding_agents import claude
from runspan._record.coding_agents.agent import Agent, Call, agent_under
from runspan._record.coding_agents.claude_files import AgentFiles
from runspan._record.coding_agents.parser import SessionParser
from runspan._record.coding_agents.records import amount, count, inner, starts_with, text_of, word
from runspan._record.coding_agents.steps import Moment, Source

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
    "mode",
    "bridge-session",
    "file-history-delta",
    "worktree-state",
    "agent-color",
    "agent-setting",
    "attribution-snapshot",
    "content-replacement",
)
_COMMANDS = ("<command-", "<bash-input", "<task-notification")
_COMMAND_OUTPUTS = ("<local-command-", "<bash-")


class ClaudeTranscript(SessionParser):
    """The parser of a saved session or, with a `launcher`, of one sub-agent's file."""

    name = "claude-transcript"
    reads: ClassVar[type[claude.Messages]] = claude.Messages
    agent_name = reads.agent_name

    def __init__(self, source: Source, start: Moment, launcher: Call | None = None) -> None:
        super().__init__(source, start)
        self.sub_agent: Agent | None = None
        self._messages = self.reads()
        self._launcher = launcher
        self._files = AgentFiles(source.path, source.batch) if source.path else None
        self._has_main_chain = False
        self._prompt_id: Any = None
        self._inline: dict[Any, Agent] = {}  # by the call that started each
        self._chains: dict[Any, Agent] = {}  # by the latest record of each

    @staticmethod
    def recognises(record: Record) -> bool:
        return "sessionId" in record and "uuid" in record and "parentUuid" in record

    @staticmethod
    def is_sub_agent(record: Record) -> bool:
        return record.get("isSidechain") is True

    def read(self, record: Record, at: Moment) -> bool:
        kind, subtype = record.get("type"), record.get("subtype")
        is_inline = self._has_main_chain and self.is_sub_agent(record)
        if kind not in ("user", "assistant") and subtype not in ("api_error", "compact_boundary"):
            if is_inline and record.get("parentUuid") in self._chains:
                self._chains[record.get("uuid")] = self._chains[record["parentUuid"]]
            self._attachment(inner(record, "attachment"))
            return kind in _BOOKKEEPING
        # A resumed session's file may begin with a copy of an earlier one's records.
        uuid = word(record.get("uuid"))
        if uuid is not None and not self.source.batch.records.is_new(uuid):
            return True
        agent = self._inline_agent(record, at) if is_inline else self._enter(record, at)
        if kind == "user":
            self._user(agent, record, at)
        elif kind == "assistant":
            self._messages.assistant(agent or self._answering(at), record, at)
        elif subtype == "api_error":
            (agent or self._answering(at)).note(_retry(record), at)
        elif step := (agent and agent.step) or self.root:
            step.note(claude.compaction(inner(record, "compactMetadata")), at)
        return True

    def _attachment(self, attached: Record) -> None:
        """Passes a message that the user typed during the run on to the agent."""
        is_typed = attached.get("commandMode", "prompt") == "prompt"
        agent = self.sub_agent or (self.session.agent if self.session else None)
        if agent and is_typed and attached.get("type") == "queued_command":
            agent.steer(text_of(attached.get("prompt")))

    def _enter(self, record: Record, at: Moment) -> Agent | None:
        """Opens the record's session or sub-agent. Returns the sub-agent, or None."""
        if (call := self._launcher) is not None:
            prompt = claude.prompt_of(call) or text_of(inner(record, "message").get("content"))
            self.sub_agent = self.sub_agent or agent_under(
                call.step, claude.name_of(call), at, prompt=prompt
            )
            return self.sub_agent
        self.enter(record.get("sessionId"), at, key=record.get("uuid")).step.extend_to(at)
        self._has_main_chain |= not self.is_sub_agent(record)
        return None

    def _answering(self, at: Moment) -> Agent:
        session = self.enter(None, at)
        if session.is_between_prompts:
            self._end_sub_agents()
        return session.answering(at)

    def _user(self, sub_agent: Agent | None, record: Record, at: Moment) -> None:
        if results := claude.results_in(record):
            agent = sub_agent or self.enter(None, at).agent or self._answering(at)
            for block in results:
                read = partial(self._tool_result, agent, block, record.get("toolUseResult"), at)
                agent.once_called(block.get("tool_use_id"), read)
            return
        text = text_of(record["message"].get("content"))
        if claude.is_interrupt(text):
            (sub_agent or self._answering(at)).cancel(at)
        elif sub_agent is not None:
            sub_agent.note_input(at)
        elif not (record.get("isMeta") or record.get("isCompactSummary")):
            self._prompt(text, record.get("promptId"), at)

    def _prompt(self, text: Any, prompt_id: Any, at: Moment) -> None:
        """Starts a new run for a user's text, unless it is a command or its output."""
        session, earlier_id = self.enter(None, at), self._prompt_id
        if starts_with(text, *_COMMANDS):
            session.offer(text, at)
        elif not starts_with(text, *_COMMAND_OUTPUTS):
            agent, self._prompt_id = session.agent, prompt_id
            is_unanswered = agent is not None and not (agent.has_replied or agent.outcome)
            if not (is_unanswered and prompt_id and prompt_id == earlier_id):
                self._end_sub_agents()
                session.prompt(text, at)

    def _tool_result(self, agent: Agent, block: Record, detail: Any, at: Moment) -> None:
        """Ends a tool call, and first any sub-agent that it launched."""
        call_id, stated = block.get("tool_use_id"), inner(detail)
        call = agent.calls[call_id]
        if child := self._inline.pop(call_id, None):
            if block.get("is_error") and child.outcome is None:
                child.conclude("failed")
            child.end()
        elif call.name in claude.SUB_AGENT_TOOLS and "agentId" in stated:
            paths = self._files.of_agent(stated["agentId"]) if self._files else []
            if not self._follow(paths, call):
                agent.unseen_sub_agent(call, claude.name_of(call), at)
        elif call.name in claude.SUB_AGENT_TOOLS:
            self._follow_unnamed()
        elif call.name == "Workflow" and self._files:
            self._follow(self._files.of_workflow(stated.get("runId")), call)
        self._messages.tool_result(agent, block, detail, at)

    def _launcher_of(self, prompt: Any, call_id: Any = None) -> tuple[Any, Call | None]:
        """The open call, with its id, that has this id or this sub-agent's prompt."""
        agent = self.session and self.session.agent
        for known, call in agent.calls.items() if agent else ():
            is_free = known not in self._inline and not call.step.children
            if known == call_id or (is_free and prompt and claude.prompt_of(call) == prompt):
                return known, call
        return None, None

    def _inline_agent(self, record: Record, at: Moment) -> Agent:
        """The sub-agent of an inline record. Only its prompt links it to its call."""
        agent = self._chains.get(record.get("parentUuid"))
        if agent is None:
            prompt = text_of(inner(record, "message").get("content"))
            call_id, call = self._launcher_of(prompt)
            agent = self._answering(at).sub_agent(call, claude.name_of(call), at, prompt=prompt)
            self._inline[call_id or record.get("uuid")] = agent
        self._chains[record.get("uuid")] = agent
        return agent

    def _follow(self, paths: list[Path], call: Call) -> bool:
        """Reads sub-agents' files beneath a call, and returns whether there were any."""
        for path in paths:
            type(self)(self.source, call.step.start, call).follow(path)
        return bool(paths)

    def _follow_unnamed(self, *, everything: bool = False) -> None:
        """Reads the sub-agents' files that no result named, matched by prompt.

        With `everything`, a file that matches no call goes beneath the session.
        """
        if self._files is None or (session := self.session) is None:
            return
        for file in self._files.unread(session.id):
            _, call = self._launcher_of(file.prompt, file.call_id)
            if call or everything:
                self._follow(
                    [file.path], call or Call(step=session.step, name=None, arguments=None)
                )

    def _end_sub_agents(self) -> None:
        if self.session and self.session.agent and self.session.agent.calls:
            self._follow_unnamed()
        for agent in self._inline.values():
            agent.end()
        self._inline, self._chains = {}, {}

    def finish(self, exit_code: int | None = None) -> None:
        if self.sub_agent is not None:
            self.sub_agent.end()
        self._end_sub_agents()
        if self._has_main_chain:
            self._follow_unnamed(everything=True)
        super().finish()
        self._has_main_chain = False


def _retry(record: Record) -> Retry:
    error, delay_ms = inner(record, "error"), amount(record.get("retryInMs"))
    named = inner(error, "error", "error").get("type") or error.get("type") or error.get("status")
    return Retry(
        attempt=count(record.get("retryAttempt")),
        max_attempts=count(record.get("maxRetries")),
        delay_s=delay_ms and delay_ms / 1000,
        error_type=str(named) if named else None,
    )
