"""OpenCode's stream and its exported sessions, which are made of the same parts."""

from __future__ import annotations

from typing import Any

from runspan._core.events import Retry, Usage
from runspan._core.events.result import Outcome
from runspan._core.lines import Record
from runspan._core.wire.providers import provider_name
from runspan._core.wire.replies import added
from runspan._record.coding_agents import records
from runspan._record.coding_agents.agent import Agent, lone_agent
from runspan._record.coding_agents.parser import SessionParser, StreamParser
from runspan._record.coding_agents.records import (
    amount,
    count,
    inner,
    objects,
    starts_with,
    time_of,
    word,
)
from runspan._record.coding_agents.steps import Moment

AGENT = "opencode"

_REFUSALS = ("The user rejected permission", "Error: The user rejected permission")


class OpenCodeRun(StreamParser):
    """The parser of `opencode run --format json`."""

    name = "opencode-run"
    _session: Any = None

    @staticmethod
    def recognises(record: Record) -> bool:
        return (
            "sessionID" in record and "type" in record and ("part" in record or "error" in record)
        )

    def read(self, record: Record, at: Moment) -> bool:
        if not self.recognises(record):
            return False
        if self.agent is None or record["sessionID"] != self._session:
            self.finish()
            session = self._session = record["sessionID"]
            self.agent = lone_agent(self.source, AGENT, at, key=session, session=session)
            self.agent.conclude(None)  # No record marks its end.
        if "part" in record:
            _part(self.agent, inner(record, "part"), {}, began=at, now=at)
        else:
            _error(self.agent, inner(record, "error"), at)
        self.agent.step.extend_to(at)
        return True


class OpenCodeExport(SessionParser):
    """The parser of `opencode export`."""

    name = "opencode-export"
    agent_name = AGENT

    @staticmethod
    def recognises(record: Record) -> bool:
        return "id" in inner(record, "info") and type(record.get("messages")) is list

    def read(self, record: Record, at: Moment) -> bool:
        if not self.recognises(record):
            return False
        began = self.time(inner(record, "info", "time"), "created")
        session = self.enter(record["info"]["id"], began)
        for message in objects(record["messages"]):
            info, parts = inner(message, "info"), objects(message.get("parts"))
            began = _time(info, "created") or began.as_estimate
            if info.get("role") == "assistant":
                _assistant(session.answering(began), info, parts, began)
            elif said := [p for p in parts if p.get("type") == "text" and not p.get("synthetic")]:
                session.prompt(records.text_of(said), began)
        return True


def _assistant(agent: Agent, info: Record, parts: list[Record], began: Moment) -> None:
    """Reads an exported assistant message, adding any marks of a step that it lacks."""
    ended = _time(info, "completed") or began.as_estimate
    kinds = {part.get("type") for part in parts}
    usage = _usage(info)
    # OpenCode itself writes such a message, to run a subtask or a command of the user's.
    is_own = kinds == {"tool"} and not (usage.input or usage.output)
    if "step-start" not in kinds and not is_own:
        parts = [{"type": "step-start"}, *parts]
    is_whole = "completed" in inner(info, "time") and "error" not in info
    if "step-finish" not in kinds and is_whole and not is_own:
        parts = [*parts, {**info, "type": "step-finish", "reason": info.get("finish")}]
    for part in parts:
        _part(agent, part, info, began=began, now=ended)
        began = max(began, agent.last_input_at)
    if "error" in info:
        _error(agent, inner(info, "error"), ended)


def _part(agent: Agent, part: Record, info: Record, *, began: Moment, now: Moment) -> None:
    """Reads one part. OpenCode's "step" is a model call, which ends only at its "step-finish"."""
    kind, reply = part.get("type"), agent.reply
    if kind == "step-start" or (kind == "step-finish" and reply is None):
        agent.end_reply()
        provider = provider_name(word(info.get("providerID")))
        reply = agent.replying(
            None, began, model=info.get("modelID"), provider=provider, sent=began
        )
        agent.conclude("abandoned")
        assert reply is not None
        reply.result["outcome"] = "abandoned"
    if kind == "tool":
        _tool(agent, part, now)
    elif kind == "retry":
        error_type = word(inner(part, "error").get("name"))
        agent.note(Retry(attempt=count(part.get("attempt")), error_type=error_type), began)
    elif reply is None:
        return
    elif kind in ("text", "reasoning"):
        reply.parts.append({"type": kind, "text": part.get("text")})
        if kind == "text":
            agent.result["output"] = part.get("text")
    elif kind == "step-finish":
        reply.count(_usage(part))
        reply.result = {"finish_reason": word(part.get("reason"))}
        if not any(said["type"] == "tool_call" for said in reply.parts):  # It follows the tools.
            reply.step.extend_to(now)
        agent.end_reply()
        agent.conclude(None)


def _tool(agent: Agent, part: Record, now: Moment) -> None:
    state, call_id, name = inner(part, "state"), part.get("callID"), part.get("tool")
    began, ended = _time(state, "start") or now.as_estimate, _time(state, "end") or now.as_estimate
    if (reply := agent.reply) is not None:
        asked = {"type": "tool_call", "id": call_id, "name": name, "arguments": state.get("input")}
        reply.parts.append(asked)
        reply.step.extend_to(began)
    agent.start_tool(name, call_id, state.get("input"), began)
    if state.get("status") not in ("completed", "error"):
        return
    metadata = inner(state, "metadata")
    if name == "task" and metadata.get("sessionId"):
        agent_name = inner(state, "input").get("subagent_type")
        agent.unseen_sub_agent(agent.calls[call_id], agent_name, ended)
    agent.end_tool(
        call_id,
        ended,
        state.get("error") or state.get("output"),
        outcome=_outcome(state),
        exit_code=records.exit_code(metadata.get("exit")),
    )


def _outcome(state: Record) -> Outcome:
    if state["status"] == "completed":
        return "done"
    if starts_with(state.get("error"), *_REFUSALS):
        return "rejected"
    return "cancelled" if starts_with(state.get("error"), "Tool execution aborted") else "failed"


def _error(agent: Agent, error: Record, at: Moment) -> None:
    if error.get("name") == "MessageAbortedError":
        agent.cancel(at)
    else:
        agent.fail(error.get("name"), inner(error, "data").get("message"), at)
    if agent.reply is not None:
        agent.reply.result |= {"outcome": agent.outcome, "error_type": agent.result["error_type"]}


def _time(holder: Record, field: str) -> Moment | None:
    ns = time_of(inner(holder, "time"), field)
    return Moment(ns) if ns else None


def _usage(finish: Record) -> Usage:
    tokens, cache = inner(finish, "tokens"), inner(finish, "tokens", "cache")
    cache_read, cache_write = count(cache.get("read")), count(cache.get("write"))
    given = added(count(tokens.get("input")), cache_read, cache_write)
    made, reasoning = count(tokens.get("output")), count(tokens.get("reasoning"))
    has_reasoning = count(tokens.get("total")) == added(given, made)  # It does in some releases.
    return Usage(
        input=given,
        output=made if has_reasoning else added(made, reasoning),
        cache_read=cache_read,
        cache_write=cache_write,
        reasoning=reasoning,
        cost=amount(finish.get("cost")),
    )
