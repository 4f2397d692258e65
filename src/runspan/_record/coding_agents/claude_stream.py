"""Reads the output of `claude -p --output-format stream-json --verbose`."""

from __future__ import annotations

from typing import Any, ClassVar

from runspan._core.events import Retry
from runspan._core.events.result import Outcome
from runspan._core.lines import Record
from runspan._record.coding_agents import claude
from runspan._record.coding_agents.agent import Agent, Call, lone_agent, report_by_model
from runspan._record.coding_agents.claude_totals import Totals
from runspan._record.coding_agents.parser import StreamParser
from runspan._record.coding_agents.records import count, inner, text_of, word
from runspan._record.coding_agents.steps import Moment, Source

_MESSAGES = ("system", "assistant", "user", "result", "stream_event")
_BOOKKEEPING = (
    "rate_limit_event",
    "control_request",
    "control_response",
    "control_cancel_request",
    "keep_alive",
    "tool_progress",
    "tool_use_summary",
    "auth_status",
)
_TASK_OUTCOMES: dict[Any, Outcome] = {"completed": "done", "failed": "failed"}


class ClaudeStream(StreamParser):
    """The parser of Claude Code's stream."""

    name = "claude-stream"
    timed = False
    reads: ClassVar[type[claude.Messages]] = claude.Messages

    def __init__(self, source: Source, start: Moment) -> None:
        super().__init__(source, start)
        self._messages = self.reads()
        self._session: Any = None
        self._sub_agents: dict[Any, Agent] = {}  # by the call that started each
        self._launchers: dict[Any, Call] = {}
        self.totals = Totals(self._messages)

    @staticmethod
    def recognises(record: Record) -> bool:
        return record.get("type") in _MESSAGES and "session_id" in record

    def read(self, record: Record, at: Moment) -> bool:
        kind = record.get("type")
        if kind not in _MESSAGES:
            return kind in _BOOKKEEPING
        if kind == "system" and record.get("subtype") == "init":
            self._init(record)
        elif kind == "system" and self.agent is None:
            return True
        agent = self.main(record, at)
        if call_id := record.get("parent_tool_use_id"):
            agent = self._sub_agent(call_id, at, record.get("subagent_type"))
        if kind == "assistant":
            self._messages.assistant(agent, record, at)
            launchers = agent.calls.items()
            self._launchers |= {i: c for i, c in launchers if c.name in claude.SUB_AGENT_TOOLS}
        elif kind == "user":
            self._user(agent, record, at)
        elif kind == "stream_event":
            self._partial(agent, record, at)
        elif kind == "result":
            self._result(agent, record, at)
        else:
            self._system(agent, record, at)
        agent.step.extend_to(at)
        return True

    def _init(self, record: Record) -> None:
        if record.get("session_id") != self._session:
            self.finish()
        self.totals.may_restart = True

    def main(self, record: Record, at: Moment) -> Agent:
        """The main agent, which is started if this is its first record."""
        if self.agent is None:
            self._session = record.get("session_id")
            self.agent = lone_agent(
                self.source,
                self._messages.agent_name,
                at,
                key=record.get("uuid"),
                session=self._session,
                model=record.get("model"),
            )
        return self.agent

    def _agents(self) -> list[Agent]:
        return [self.agent, *self._sub_agents.values()] if self.agent else []

    def _sub_agent(self, call_id: Any, at: Moment, name: Any = None) -> Agent:
        """The open sub-agent of the call with this id, which is started if need be."""
        earlier = self._sub_agents.get(call_id)
        if earlier is not None and not earlier.ended:
            return earlier
        calls = (agent.calls[call_id] for agent in self._agents() if call_id in agent.calls)
        call = self._launchers.get(call_id) or next(calls, None)
        agent = self._sub_agents[call_id] = self._agents()[0].sub_agent(
            call,
            name or claude.name_of(call),
            at,
            prompt=claude.prompt_of(call),
            outcome="abandoned",
        )
        agent.input_tokens = earlier.input_tokens if earlier else 0
        return agent

    def _user(self, agent: Agent, record: Record, at: Moment) -> None:
        results, detail = claude.results_in(record), inner(record, "tool_use_result")
        for block in results:
            call_id = block.get("tool_use_id")
            child = self._sub_agents.get(call_id)
            if child is None and call_id in self._launchers and "agentId" in detail:
                child = self._sub_agent(call_id, self._launchers[call_id].step.start.as_estimate)
            if child and not child.ended and not _in_background(agent.calls.get(call_id), detail):
                child.conclude("failed" if block.get("is_error") else "done")
                child.result.setdefault("output", text_of(block.get("content")))
                child.end(at)
            self._messages.tool_result(agent, block, record.get("tool_use_result"), at)
        if not results:
            text = text_of(inner(record, "message").get("content"))
            agent.note_input(at)
            if claude.is_interrupt(text):
                agent.cancel(at)
            elif agent is self.agent and not record.get("isSynthetic"):
                agent.result.setdefault("input", text)

    def _partial(self, agent: Agent, record: Record, at: Moment) -> None:
        """Reads an event of `--include-partial-messages`, for the true output count."""
        event = inner(record, "event")
        kind, reply = event.get("type"), agent.reply
        if kind == "message_start":
            reply = self._messages.reply_to(agent, inner(event, "message"), at)
            if reply is not None and (waited := count(record.get("ttft_ms"))) is not None:
                reply.result["time_to_first_chunk"] = waited / 1000
        elif kind == "message_delta" and reply is not None:
            stop_reason = inner(event, "delta").get("stop_reason")
            self._messages.update(reply, event.get("usage"), stop_reason)
            reply.step.extend_to(at)
        elif kind == "message_stop" and reply is not None and reply.parts:
            agent.end_reply()

    def _system(self, agent: Agent, record: Record, at: Moment) -> None:
        subtype, call_id = record.get("subtype"), record.get("tool_use_id")
        if subtype == "task_started" and record.get("task_type") == "local_agent" and call_id:
            self._sub_agent(call_id, at, record.get("subagent_type"))
        elif subtype == "task_notification" and call_id in self._sub_agents:
            child = self._sub_agents[call_id]
            child.conclude(_TASK_OUTCOMES.get(record.get("status"), "cancelled"))
            child.end(at)
        elif subtype == "compact_boundary":
            agent.note(claude.compaction(inner(record, "compact_metadata")), at)
        elif subtype == "api_retry":
            agent.note(_retry(record), at)
        elif subtype == "init" or record.get("status") == "requesting":
            agent.note_input(at)
            if subtype == "init":
                agent.conclude("abandoned")

    def _result(self, agent: Agent, record: Record, at: Moment) -> None:
        """Reads the record that ends a prompt's run, with its outcome and its totals."""
        agent.end_reply()
        self.totals.update(record, sum(each.input_tokens for each in self._agents()))
        subtype, reason = word(record.get("subtype")), word(record.get("terminal_reason")) or ""
        if reason.startswith("aborted") or agent.outcome == "cancelled":
            agent.cancel(at)
        elif record.get("is_error") or subtype not in ("success", None):
            agent.conclude(
                "failed",
                "max_turns" if subtype == "error_max_turns" else "error",
                error_type=subtype if subtype != "success" else reason or "error",
                message=record.get("result") or record.get("errors") or None,
            )
        else:
            agent.conclude("done", "completed")
            agent.result["output"] = record.get("result") or agent.result.get("output")
        if at.estimated and (duration := count(record.get("duration_ms"))) and duration < 2**40:
            agent.step.extend_to(Moment(agent.step.start.ns + duration * 10**6, estimated=True))

    def finish(self, exit_code: int | None = None) -> None:
        for sub_agent in reversed(self._sub_agents.values()):
            sub_agent.end()
        if (main := self.agent) is not None:
            report_by_model(main.step, self.totals.by_model(), self._messages.provider)
            main.result["usage"] = self.totals.whole()
        super().finish(exit_code)
        self._sub_agents, self._launchers, self.totals = {}, {}, Totals(self._messages)


def _in_background(call: Call | None, detail: Record) -> bool:
    if "status" in detail:
        return bool(detail["status"] == "async_launched")
    return call is not None and inner(call.arguments).get("run_in_background") is True


def _retry(record: Record) -> Retry:
    delay_ms = count(record.get("retry_delay_ms"))
    return Retry(
        attempt=count(record.get("attempt")),
        max_attempts=count(record.get("max_retries")),
        delay_s=delay_ms and delay_ms / 1000,
        error_type=word(record.get("error")),
    )
