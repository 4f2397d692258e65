"""`claude -p --output-format stream-json --verbose`."""

from __future__ import annotations

from functools import reduce
from typing import Any

from msgspec.structs import astuple, replace

from runspan.events import Dispatch, Retry, Usage, UsageReport
from runspan.events.result import Outcome
from runspan.events.usage import summed
from runspan.importers import claude
from runspan.importers.agent import Call
from runspan.importers.claude import ClaudeAgent
from runspan.importers.parser import Parser
from runspan.importers.records import count, inner, text_of, word
from runspan.importers.steps import Moment, Source
from runspan.lines import Record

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
_MODEL_COUNTS = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_TURN_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
)
_TASK_OUTCOMES: dict[Any, Outcome] = {"completed": "done", "failed": "failed"}


class _Totals:
    """A process reports running totals. One that resumes its session counts afresh."""

    def __init__(self) -> None:
        self._banked: list[tuple[str | None, Usage]] = []
        self._latest: list[tuple[str | None, Usage]] = []
        self._seen_then = 0
        self.may_restart = False

    def update(self, result: Record, seen: int) -> None:
        """`seen` is the input of all the calls that had a record."""
        models = inner(result, "modelUsage")
        latest: list[tuple[str | None, Usage]] = [
            (model, claude.usage_of(*(count(inner(counts).get(name)) for name in _MODEL_COUNTS)))
            for model, counts in models.items()
        ]
        if not models:
            usage = inner(result, "usage")
            latest = [(None, claude.usage_of(*(count(usage.get(name)) for name in _TURN_COUNTS)))]
        if type(cost := result.get("total_cost_usd")) in (int, float):
            latest.append((None, Usage(cost=cost)))
        if self.may_restart and _input(latest) < _input(self._latest) + seen - self._seen_then:
            self._banked += self._latest
        self._latest, self._seen_then, self.may_restart = latest, seen, False

    def all(self) -> list[tuple[str | None, Usage]]:
        return self._banked + self._latest


def _input(totals: list[tuple[str | None, Usage]]) -> int:
    return sum(usage.input or 0 for _, usage in totals)


class ClaudeStream(Parser):
    name = "claude-stream"
    timed = False

    def __init__(self, source: Source, start: Moment) -> None:
        super().__init__(source, start)
        self._session: Any = None
        self._agents: dict[Any, ClaudeAgent] = {}  # by the call that started each; None is main
        self._launchers: dict[Any, Call] = {}
        self._totals = _Totals()

    @staticmethod
    def recognises(record: Record) -> bool:
        return record.get("type") in _MESSAGES and "session_id" in record

    def read(self, record: Record, at: Moment) -> bool:
        kind = record.get("type")
        if kind not in _MESSAGES:
            return kind in _BOOKKEEPING
        if kind == "system" and record.get("subtype") == "init":
            if record.get("session_id") != self._session:
                self.finish()
            self._totals.may_restart = True
        elif kind == "system" and not self._agents:
            return True
        agent = self._agent(record, at)
        if kind == "assistant":
            agent.assistant(record, at)
            self._launchers |= {
                i: c for i, c in agent.calls.items() if c.name in claude.SUB_AGENT_TOOLS
            }
        elif kind == "user":
            self._user(agent, record, at)
        elif kind == "stream_event":
            _partial(agent, record, at)
        elif kind == "result":
            self._result(agent, record, at)
        else:
            self._system(agent, record, at)
        agent.step.reach(at)
        return True

    def _agent(self, record: Record, at: Moment) -> ClaudeAgent:
        if not self._agents:
            self._session = session = word(record.get("session_id"))
            payload = Dispatch(claude.AGENT, model=word(record.get("model")))
            self.root = self.source.start(payload, at, record.get("uuid"), session=session)
            self._agents[None] = ClaudeAgent(self.root, "abandoned")
        return self._sub_agent(record.get("parent_tool_use_id"), at, record.get("subagent_type"))

    def _sub_agent(self, call_id: Any, at: Moment, name: Any = None) -> ClaudeAgent:
        agent = self._agents.get(call_id)
        if agent is None or agent.ended:
            calls = (a.calls[call_id] for a in self._agents.values() if call_id in a.calls)
            unknown = Call(self._agents[None].step, None, None)
            call = self._launchers.get(call_id) or next(calls, unknown)
            spent = agent.input_tokens if agent else 0
            agent = self._agents[call_id] = ClaudeAgent.started_by(
                call, at, "abandoned", word(name)
            )
            agent.input_tokens = spent
        return agent

    def _user(self, agent: ClaudeAgent, record: Record, at: Moment) -> None:
        results, detail = claude.results_in(record), inner(record, "tool_use_result")
        for block in results:
            call_id = block.get("tool_use_id")
            if call_id in self._launchers and "agentId" in detail and call_id not in self._agents:
                self._sub_agent(call_id, self._launchers[call_id].step.start.guessed)
            child = self._agents.get(call_id) if call_id else None
            if child and not child.ended and not _in_background(agent.calls.get(call_id), detail):
                child.conclude("failed" if block.get("is_error") else "done")
                child.result.setdefault("output", text_of(block.get("content")))
                child.end(at)
            agent.tool_result(block, at)
        if not results:
            text = text_of(inner(record, "message").get("content"))
            agent.heard = at
            if claude.is_interrupt(text):
                agent.conclude("cancelled", "cancelled")
            elif agent.step is self.root and not record.get("isSynthetic"):
                agent.result.setdefault("input", text)

    def _system(self, agent: ClaudeAgent, record: Record, at: Moment) -> None:
        subtype, call_id = record.get("subtype"), record.get("tool_use_id")
        if subtype == "task_started" and record.get("task_type") == "local_agent" and call_id:
            self._sub_agent(call_id, at, record.get("subagent_type"))
        elif subtype == "task_notification" and call_id and call_id in self._agents:
            child = self._agents[call_id]
            child.conclude(_TASK_OUTCOMES.get(record.get("status"), "cancelled"))
            child.end(at)
        elif subtype == "compact_boundary":
            agent.compacted(inner(record, "compact_metadata"), at)
        elif subtype == "api_retry":
            delay = count(record.get("retry_delay_ms"))
            tries = count(record.get("attempt")), count(record.get("max_retries"))
            agent.step.note(Retry(*tries, delay and delay / 1000, word(record.get("error"))), at)
        elif subtype == "init" or record.get("status") == "requesting":
            agent.heard = at
            if subtype == "init":
                agent.conclude("abandoned")

    def _result(self, agent: ClaudeAgent, record: Record, at: Moment) -> None:
        agent.end_reply()
        self._totals.update(record, sum(each.input_tokens for each in self._agents.values()))
        subtype, reason = word(record.get("subtype")), word(record.get("terminal_reason")) or ""
        if reason.startswith("aborted") or agent.result["outcome"] == "cancelled":
            agent.conclude("cancelled", "cancelled")
        elif record.get("is_error") or subtype not in ("success", None):
            error_type = subtype if subtype != "success" else reason or "error"
            said = record.get("result") or record.get("errors") or None
            stopped: Any = "max_turns" if subtype == "error_max_turns" else "error"
            agent.conclude("failed", stopped, error_type=error_type, error_message=said)
        else:
            agent.conclude("done", "completed")
            agent.result["output"] = record.get("result") or agent.result.get("output")
        if at.estimated and (duration := count(record.get("duration_ms"))) and duration < 2**40:
            agent.step.reach(Moment(agent.step.start.ns + duration * 10**6, True))

    def finish(self, exit_code: int | None = None) -> None:
        agents, self._agents, self._launchers = self._agents, {}, {}
        totals, self._totals, self.root = self._totals.all(), _Totals(), None
        if main := agents.get(None):
            for model, usage in totals:
                if model is not None:
                    report = replace(
                        UsageReport(*astuple(usage)), model=model, provider="anthropic"
                    )
                    main.step.note(report, main.step.latest)
            main.result["usage"] = reduce(summed, (usage for _, usage in totals), None)
            if exit_code is not None:
                main.exited(exit_code)
        for agent in reversed(agents.values()):
            agent.end()


def _in_background(call: Call | None, detail: Record) -> bool:
    if "status" in detail:
        return bool(detail["status"] == "async_launched")
    return call is not None and inner(call.arguments).get("run_in_background") is True


def _partial(agent: ClaudeAgent, record: Record, at: Moment) -> None:
    """`--include-partial-messages` repeats the content, and alone has the true output count."""
    event = inner(record, "event")
    kind, reply = event.get("type"), agent.reply
    if kind == "message_start":
        reply = agent.reply_for(inner(event, "message"), at)
        if reply is not None and (waited := count(record.get("ttft_ms"))) is not None:
            reply.result["time_to_first_chunk"] = waited / 1000
    elif kind == "message_delta" and reply is not None:
        reply.update(inner(event, "usage"), inner(event, "delta").get("stop_reason"), at)
    elif kind == "message_stop" and reply is not None and reply.blocks:
        agent.end_reply()
