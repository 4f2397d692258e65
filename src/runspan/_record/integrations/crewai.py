"""Traces CrewAI.

Crews, tasks and agents are wrapped, since a cancelled one emits no event. Model calls and tools
have many entry points, so they are traced from their events. CrewAI calls its handlers later, on
other threads, so the events are read where they are emitted.
"""

from __future__ import annotations

import sys
from asyncio import CancelledError
from contextvars import ContextVar
from typing import Any

from crewai import Agent, Crew
from crewai import Task as CrewTask
from crewai.agent.core import AgentExecutor  # The module that defines it has moved.
from crewai.events.event_bus import CrewAIEventsBus
from crewai.flow.async_feedback.types import HumanFeedbackPending
from crewai.flow.runtime import Flow
from crewai.types.usage_metrics import UsageMetrics
from crewai.utilities.agent_utils import extract_tool_call_info, is_inside_event_loop

from runspan._core.events import Chat, Dispatch, Retry, Task, Tool, Usage, Workflow
from runspan._core.wire import class_name, provider_name, read
from runspan._record.integrations import Host, Scope, guarded

_SETTINGS = ("temperature", "top_p", "seed", "frequency_penalty", "presence_penalty")
_DELEGATING = ("delegate_work_to_coworker", "ask_question_to_coworker")

_call_id: ContextVar[str | None] = ContextVar("runspan call id", default=None)


def install(host: Host) -> None:
    host.control_flow[HumanFeedbackPending] = "paused"
    events = _Events(host)

    def crew(crew: Any, given: dict[str, Any]) -> Scope | None:
        if crew.stream:  # It calls itself again, in a thread, to do the work.
            return None
        return host.start(Workflow(name=crew.name), input=given.get("inputs"))

    def flow(flow: Any, given: dict[str, Any]) -> Scope | None:
        if isinstance(flow, AgentExecutor) or read(flow, "stream"):
            return None
        name = flow.name or type(flow).__name__
        return host.start(Workflow(name=name), input=given.get("inputs"))

    def flow_done(scope: Scope, result: Any) -> None:
        if isinstance(result, HumanFeedbackPending):
            host.pause(scope, key=None, reason="input")
        else:
            scope.record(output=result)

    def flow_method(flow: Any, given: dict[str, Any]) -> Scope | None:
        is_inner = isinstance(flow, AgentExecutor)
        return None if is_inner else host.start(Task(name=str(given["method_name"])))

    def task(task: Any, given: dict[str, Any]) -> Scope:
        """Starts a task. One with no name stays unnamed, since its description is the prompt."""
        return host.start(Task(name=task.name), input=task.description)

    def dispatch(agent: Any, question: Any) -> Scope:
        # A role may be a template, and its values are the user's input.
        name = (read(agent, "_original_role") or agent.role).strip()
        return host.start(Dispatch(name=name, model=read(agent.llm, "model")), input=question)

    def agent_on_task(agent: Any, given: dict[str, Any]) -> Scope | None:
        around, failure = host.current(), sys.exc_info()[1]
        if failure and around and (around.kind, around.source) == ("dispatch", host.name):
            tries = read(agent, "_times_executed") or 1  # It calls itself to try again.
            around.note(Retry(attempt=tries + 1, error_type=class_name(failure)))
            return None
        return dispatch(agent, given["task"].description)

    def agent_alone(agent: Any, given: dict[str, Any]) -> Scope:
        return dispatch(agent, given["messages"])

    def agent_alone_sync(agent: Any, given: dict[str, Any]) -> Scope | None:
        return None if is_inside_event_loop() else agent_alone(agent, given)

    def answered(scope: Scope, result: Any) -> None:
        scope.record(output=getattr(result, "raw", result))

    def tool_call(wrapped: Any, executor: Any, args: Any, kwargs: Any) -> Any:
        """Makes the call's id known to the event that follows, which lacks it."""
        call_id = None
        with host.guard("reading a CrewAI tool call"):
            call_id = (extract_tool_call_info(args[0]) or [None])[0]
        token = _call_id.set(call_id)
        try:
            return wrapped(*args, **kwargs)
        except BaseException as error:
            if tool := events.current("tool"):
                tool.finish(error)
            raise
        finally:
            _call_id.reset(token)

    def emitted(wrapped: Any, bus: Any, args: Any, kwargs: Any) -> Any:
        events.on_event(*args, **kwargs)
        return wrapped(*args, **kwargs)

    host.trace(Crew, "kickoff", crew, answered)
    host.trace(Crew, "akickoff", crew, answered)
    host.trace(Flow, "kickoff_async", flow, flow_done)
    host.trace(Flow, "_execute_method", flow_method, lambda scope, result: None)
    host.trace(CrewTask, "_execute_core", task, answered)
    host.trace(CrewTask, "_aexecute_core", task, answered)
    host.trace(Agent, "execute_task", agent_on_task, answered)
    host.trace(Agent, "aexecute_task", agent_on_task, answered)
    host.trace(Agent, "kickoff", agent_alone_sync, answered)
    host.trace(Agent, "kickoff_async", agent_alone, answered)
    host.patch(AgentExecutor, "_execute_single_native_tool_call", tool_call)
    host.patch(CrewAIEventsBus, "_prepare_event", emitted)


class _Events:
    """Turns CrewAI's events into scopes.

    A call starts and ends in one thread or task, so the scope to end is always the current one.
    """

    def __init__(self, host: Host) -> None:
        self.report = host.report
        self._host = host

    def current(self, kind: str) -> Scope | None:
        """The current scope, if it is of this kind and this integration started it."""
        scope = self._host.current()
        return scope if scope and (scope.kind, scope.source) == (kind, self._host.name) else None

    @guarded("reading a CrewAI event")
    def on_event(self, source: Any, event: Any) -> None:
        if event.type == "llm_call_started":
            self._start_chat(source, event)
        elif event.type == "tool_usage_started":
            self._start_tool(source, event)
        elif event.type.startswith("llm_") and (chat := self.current("chat")):
            _on_chat(chat, event)
        elif event.type.startswith("tool_usage_") and (tool := self.current("tool")):
            _end_tool(tool, event)

    def _enter(self, payload: Chat | Tool, **content: Any) -> None:
        """Starts a current scope, which is cancelled if the scope around it ends first."""
        around = self._host.current()
        scope = self._host.start(payload, **content).enter(may_end_elsewhere=True)
        if around is not None and around.source == self._host.name:
            around.on_end(lambda: scope.finish(CancelledError()))

    def _start_chat(self, llm: Any, event: Any) -> None:
        payload = Chat(
            model=event.model,
            provider=provider_name(read(llm, "provider")),
            stream=event.stream or None,
            max_tokens=event.max_tokens and int(event.max_tokens),
            stop_sequences=event.stop_sequences or None,
            **{name: getattr(event, name) for name in _SETTINGS},
        )
        self._enter(payload, input=event.messages, tools=event.tools)

    def _start_tool(self, source: Any, event: Any) -> None:
        delegates = event.tool_name.lower().replace(" ", "_") in _DELEGATING
        payload = Tool(
            name=event.tool_name,
            call_id=_call_id.get(),
            type="function",
            description=_description_of(event.tool_name, source),
            transfer_mode="return_to_caller" if delegates else None,
        )
        _call_id.set(None)  # A delegate's own tools have other ids.
        self._enter(payload, input=event.tool_args)


def _description_of(name: str, executor: Any) -> str | None:
    """The tool's own description. CrewAI puts its name and its arguments' schema before that."""
    for tool in read(executor, "original_tools") or read(executor, "tools") or ():
        if _letters(read(tool, "name") or "") == _letters(name):
            return str(read(tool, "description") or "").rpartition("Tool Description: ")[2] or None
    return None


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _on_chat(chat: Scope, event: Any) -> None:
    if event.type == "llm_stream_chunk":
        chat.chunk()
    elif event.type == "llm_call_failed":
        chat.record(error=sys.exc_info()[1] or event.error)
        chat.finish()
    elif event.type == "llm_call_completed":
        calls = event.response if isinstance(event.response, list) else None
        chat.record(
            output=[{"role": "assistant", "tool_calls": calls}] if calls else event.response,
            usage=_usage(event.usage),
            finish_reason=event.finish_reason,
            response_id=event.response_id,
        )
        chat.finish()


def _usage(given: dict[str, Any] | None) -> Usage | None:
    counts = UsageMetrics.from_provider_dict(given)
    if counts is None or not counts.total_tokens:
        return None
    return Usage(
        input=counts.prompt_tokens,
        output=counts.completion_tokens,
        cache_read=counts.cached_prompt_tokens or None,
        cache_write=counts.cache_creation_tokens or None,
        reasoning=counts.reasoning_tokens or None,
    )


def _end_tool(tool: Scope, event: Any) -> None:
    if event.type == "tool_usage_error":
        tool.record(error=event.error or True)
    elif read(event, "failure") is not None:
        tool.record(error=True, error_type="tool_error", output=event.output)
    elif str(event.output).startswith("Tool execution blocked by hook"):
        tool.record(outcome="rejected")
    else:
        tool.record(output=event.output)
    tool.finish()
