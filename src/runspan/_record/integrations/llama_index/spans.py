"""Tracks LlamaIndex's tree of spans, and which of them have a scope."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from llama_index.core.agent.workflow import AgentWorkflow, BaseWorkflowAgent
from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.base.base_retriever import BaseRetriever
from llama_index.core.base.embeddings.base import BaseEmbedding
from llama_index.core.chat_engine.types import BaseChatEngine
from workflows.errors import WorkflowCancelledByUser

from runspan._core.events import Dispatch, Embeddings, Retrieval, Start, Task, Tool, Turn, Workflow
from runspan._core.wire import read
from runspan._record.integrations import Host, Scope, guarded
from runspan._record.integrations.llama_index.chats import TracedChat, provider_of
from runspan._record.integrations.llama_index.streams import EngineStreams

_ENGINES = (BaseQueryEngine, BaseChatEngine)


@dataclass(slots=True, eq=False)
class _Span:
    """One of LlamaIndex's spans. Most are internal, and only pass on their parent's `scope`."""

    parent: _Span | None
    instance: Any
    scope: Scope | None
    own: bool = False
    is_run: bool = False
    agent: Scope | None = None  # in a run of several agents, the one at work
    turn: Scope | None = None
    chat: TracedChat | None = None
    returned: bool = False

    def upwards(self) -> Iterator[_Span]:
        span: _Span | None = self
        while span is not None:
            yield span
            span = span.parent


class Spans:
    """Turns LlamaIndex's spans and events into scopes."""

    def __init__(self, host: Host) -> None:
        self.report = host.report
        self._host = host
        self._open: dict[str | None, _Span] = {}
        self._streams = EngineStreams()
        host.control_flow[WorkflowCancelledByUser] = "cancelled"

    def _start(self, span: _Span, payload: Start, **options: Any) -> None:
        scope = self._host.start(payload, parent=span.scope, **options)
        span.scope, span.own = scope.enter(may_end_elsewhere=True), True

    @guarded("starting a LlamaIndex span")
    def enter(self, span_id: str, parent_id: str | None, instance: Any, given: Any) -> None:
        parent = self._open.get(parent_id)
        span = self._open[span_id] = _Span(parent, instance, parent.scope if parent else None)
        method = span_id.partition("-")[0].rpartition(".")[2]
        first, name = next(iter(given.values()), None), type(instance).__name__
        if "init_state" in given:
            self._start_run(span, given.get("start_event"))
        elif parent is not None and parent.is_run:
            self._start_workflow_step(span, parent, method, given.get("ev"))
        elif parent is not None and parent.instance is instance:
            return
        elif isinstance(instance, BaseRetriever):
            payload = Retrieval(source=name, top_k=read(instance, "similarity_top_k"))
            self._start(span, payload, input=read(first, "query_str") or first)
        elif isinstance(instance, BaseEmbedding):
            self._start(span, Embeddings(model=instance.model_name, provider=provider_of(instance)))
        elif isinstance(instance, _ENGINES):
            self._start(span, Workflow(name=name), input=read(first, "query_str") or first)

    def _start_run(self, span: _Span, event: Any) -> None:
        """Starts a run of a LlamaIndex workflow, which may be an agent."""
        span.is_run, workflow = True, span.instance
        if isinstance(workflow, BaseWorkflowAgent):
            payload: Start = Dispatch(name=workflow.name, model=read(workflow.llm, "model"))
        else:
            payload = Workflow(name=type(workflow).__name__)
        is_agent = isinstance(workflow, BaseWorkflowAgent | AgentWorkflow)
        question = event.get("user_msg") if is_agent and event is not None else None
        self._start(span, payload, input=question)

    def _start_workflow_step(self, span: _Span, run: _Span, method: str, event: Any) -> None:
        """Starts a workflow's step as a task, or an agent's as a turn or a tool."""
        if not isinstance(run.instance, BaseWorkflowAgent | AgentWorkflow):
            self._start(span, Task(name=method))
        elif method == "run_agent_step":
            span.scope = self._next_turn(run, event.current_agent_name)
            span.scope.carry()
        elif method == "call_tool":
            span.scope = run.turn or run.scope
            target = event.tool_kwargs.get("to_agent") if event.tool_name == "handoff" else None
            hands_off = isinstance(target, str) and target in (read(run.instance, "agents") or ())
            payload = Tool(
                name=event.tool_name,
                call_id=event.tool_id,
                type="function",
                description=_description_of(event.tool_name, run.instance),
                transfer_to=target if hands_off else None,
                transfer_mode="pass_control" if hands_off else None,
            )
            self._start(span, payload, input=event.tool_kwargs)

    def _next_turn(self, run: _Span, agent_name: str) -> Scope:
        """Ends the run's turn and starts the next, under a new agent after a hand-off."""
        if run.turn is not None:
            run.turn.finish()
        if isinstance(run.instance, AgentWorkflow) and read(run.agent, "name") != agent_name:
            if run.agent is not None:
                run.agent.finish()
            run.agent = self._host.start(Dispatch(name=agent_name), parent=run.scope)
        run.turn = self._host.start(Turn(), parent=run.agent or run.scope)
        return run.turn

    @guarded("ending a LlamaIndex span")
    def exit(self, span_id: str, result: Any, error: BaseException | None) -> None:
        if (span := self._open.get(span_id)) is None:
            return
        span.returned = True
        self._streams.returned(span.instance, error)
        if span.chat is not None and error is None:  # Its stream is still to be read.
            return
        if span.scope is not None and span.own and isinstance(span.instance, _ENGINES):
            # What reads the stream on another thread looks for its parent until then.
            span.scope.on_end(partial(self._open.pop, span_id, None))
            if span.scope.is_open and self._streams.follow(result, span.scope):
                return
        self._open.pop(span_id, None)
        if span.chat is not None:
            span.chat.finish(None, error)
        if span.scope is None or not span.own:
            return
        try:
            if error is None:
                _record(span.scope, result)
        finally:
            cancelled = span.is_run and result is None and error is None
            for scope in filter(None, (span.turn, span.agent, span.scope)):
                scope.finish(WorkflowCancelledByUser() if cancelled else error)

    @guarded("reading a LlamaIndex event")
    def on_event(self, event: Any) -> None:
        if (span := self._open.get(event.span_id)) is None:
            return
        name, chat = type(event).__name__, span.chat
        if name in ("LLMChatStartEvent", "LLMCompletionStartEvent"):
            if not any(above.chat for above in span.upwards()):  # One method may call another.
                span.chat = TracedChat(self._host, span.instance, event, span.scope)
        elif name == "SpanCancelledEvent" and span.own and span.scope is not None:
            span.scope.record(outcome="cancelled")
        elif chat is None:
            return
        elif name in ("LLMChatInProgressEvent", "LLMCompletionInProgressEvent"):
            chat.scope.leave()  # From here on, the code that runs is the reader's.
            chat.chunk(event.response)
        elif name in ("LLMChatEndEvent", "LLMCompletionEndEvent", "ExceptionEvent"):
            self._end_chat(span, chat, event)

    def _end_chat(self, span: _Span, chat: TracedChat, event: Any) -> None:
        span.chat, error = None, read(event, "exception")
        chat.finish(read(event, "response"), error)
        if span.returned:
            del self._open[event.span_id]


def _description_of(name: str, workflow: Any) -> str | None:
    agents = (read(workflow, "agents") or {"": workflow}).values()
    tools = [read(tool, "metadata") for agent in agents for tool in agent.tools or ()]
    return next((tool.description for tool in tools if read(tool, "name") == name), None)


def _record(scope: Scope, result: Any) -> None:
    if scope.kind == "tool":
        _record_tool(scope, read(result, "tool_output"))
    elif not scope.content:
        return
    elif scope.kind == "retrieval":
        found = [{"id": n.node_id, "score": n.score, "content": n.get_content()} for n in result]
        scope.record(output=found)
    elif scope.kind in ("workflow", "dispatch"):
        answer = read(result, "result") or result
        scope.record(output=read(answer, "response") or answer)


def _record_tool(tool: Scope, output: Any) -> None:
    """Records a tool's result, error or pause, none of which makes its step raise."""
    if output is None:
        if not tool.has("outcome"):
            tool.record(outcome="paused")
    elif not output.is_error:
        tool.record(output=output.content)
    elif output.exception is not None:
        tool.record(error=output.exception)
    else:
        tool.record(error=True, error_type="tool_error", output=output.content)
