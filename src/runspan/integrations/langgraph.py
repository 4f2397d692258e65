"""LangGraph and LangChain, through a callback handler."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from uuid import UUID

from langchain_core.tracers import context as hooks
from langgraph import callbacks, errors
from langgraph.types import Command

from runspan.events import Attempt, Dispatch, Retrieval, Retry, Start, Task, Tool, Workflow
from runspan.integrations import Host, Step, guarded, langchain_calls
from runspan.wire import class_name, read


def install(host: Host) -> None:
    host.control_flow |= {errors.ParentCommand: "done", errors.GraphBubbleUp: "paused"}
    handler = Handler(host)
    hooks.register_configure_hook(ContextVar("runspan", default=handler), inheritable=True)
    host.on_removal(partial(hooks._configure_hooks.remove, hooks._configure_hooks[-1]))

    def configure(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        """A graph's own events go only to the handlers in a call's config."""
        manager = wrapped(*args, **kwargs)
        if handler not in manager.handlers:
            manager.handlers = [*manager.handlers, handler]
        return manager

    if hasattr(callbacks, "_configure_graph_callbacks"):
        host.patch(callbacks, "_configure_graph_callbacks", configure)


@dataclass(slots=True)
class _Node:
    """A graph's node. After a failure its task stays open, since a retry may follow."""

    task: Step
    tries: int = 1
    error: BaseException | None = None
    failed_at: int | None = None


@dataclass(slots=True, eq=False)
class _Run:
    """One of LangChain's runs. Most are plumbing, and have no scope of their `own`."""

    parent: _Run | None
    scope: Step | None
    own: bool
    name: str | None = None
    input: Any = None
    thread: Any = None
    paused: bool = False
    node: tuple[Any, _Node] | None = None
    children: dict[UUID, None] = field(default_factory=dict)
    failed: dict[Any, _Node] = field(default_factory=dict)


class Handler(callbacks.GraphCallbackHandler):
    run_inline = True

    def __init__(self, host: Host) -> None:
        self.report = host.report
        self._host = host
        self._runs: dict[UUID | None, _Run] = {}

    def _add(self, run_id: UUID, parent_id: UUID | None) -> _Run:
        parent = self._runs.get(parent_id)
        run = self._runs[run_id] = _Run(parent, parent.scope if parent else None, own=False)
        if parent is not None:
            parent.children[run_id] = None
        return run

    def _start(self, run: _Run, payload: Start, resumes: Any = None, **options: Any) -> Step:
        run.scope, run.own = (
            self._host.start(payload, parent=run.scope, resumes=resumes, **options),
            True,
        )
        return run.scope

    @guarded("starting a LangChain run")
    def on_chain_start(
        self,
        serialized: Any,
        inputs: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        **more: Any,
    ) -> None:
        run, metadata = self._add(run_id, parent_run_id), more.get("metadata") or {}
        run.name, tags = more.get("name") or read(serialized, "name"), more.get("tags") or ()
        if run.parent is None:
            run.thread = metadata.get("thread_id")
            is_agent = "agent" in str(metadata.get("ls_integration")) or "lc_agent_name" in metadata
            resuming = inputs is None or isinstance(inputs, Command)
            given = None if resuming else inputs
            payload = Dispatch(run.name) if is_agent else Workflow(run.name)
            self._start(
                run, payload, run.thread if resuming else None, input=given, session=run.thread
            )
        elif run.name != metadata.get("langgraph_node") or not any(
            t.startswith("graph:step:") for t in tags
        ):
            run.input = inputs
        elif "langsmith:hidden" not in tags:
            self._start_node(run, run.parent, metadata.get("langgraph_checkpoint_ns"))

    def _start_node(self, run: _Run, graph: _Run, key: Any) -> None:
        if not graph.own:  # Only its first node shows that a nested run is a graph.
            self._start(graph, Dispatch(graph.name), input=graph.input)
        node = graph.failed.pop(key, None)
        if node is None:
            run.scope = graph.scope
            node = _Node(self._start(run, Task(run.name)))
        else:
            if node.tries == 1:
                self._host.past_attempt(node.task, 1, node.error, until=node.failed_at)
            node.tries += 1
            node.task.note(
                Retry(node.tries, error_type=class_name(node.error) if node.error else None)
            )
            run.scope = node.task
            self._start(run, Attempt(node.tries))
        run.node = key, node
        (run.scope or node.task).enter(may_end_elsewhere=True)

    @guarded("ending a LangChain run")
    def on_chain_end(self, outputs: Any, *, run_id: UUID, **more: Any) -> None:
        run = self._runs.get(run_id)
        if run and run.own and run.scope and not (run.node or run.paused) and self._host.content:
            messages = outputs.get("messages") if isinstance(outputs, dict) else None
            run.scope.record(output=messages[-1:] if isinstance(messages, list) else outputs)
        self._end(run_id)

    @guarded("ending a LangChain run")
    def on_chain_error(self, error: BaseException, *, run_id: UUID, **more: Any) -> None:
        self._end(run_id, error)

    on_llm_error = on_tool_error = on_retriever_error = on_chain_error

    def _end(self, run_id: UUID, error: BaseException | None = None) -> None:
        run, host = self._runs.pop(run_id, None), self._host
        if run is None:
            return
        if run.parent is not None:
            run.parent.children.pop(run_id, None)
        for child in list(run.children):  # A cancelled run does not end them all.
            self._end(child, GeneratorExit())
        for node in run.failed.values():
            node.task.finish(node.error, at=node.failed_at)
        if run.scope is None or not run.own:
            return
        if run.node is not None and run.parent is not None:
            self._end_node(run.scope, run.parent, *run.node, error)
            return
        if run.paused and error is None:
            host.pause(run.scope, key=run.thread, reason="input")
        run.scope.finish(error)

    def _end_node(
        self, scope: Step, graph: _Run, key: Any, node: _Node, error: BaseException | None
    ) -> None:
        scope.leave()
        if scope is not node.task:
            scope.finish(error)
        graph.paused |= isinstance(error, errors.GraphInterrupt)
        if isinstance(error, Exception) and not isinstance(error, errors.GraphBubbleUp):
            node.error, node.failed_at = error, node.task.now_ns()
            graph.failed[key] = node
        else:
            node.task.finish(error)

    @guarded("pausing a graph")
    def on_interrupt(self, event: Any) -> None:
        if (run := self._runs.get(event.run_id)) is not None:
            run.paused = True

    @guarded("starting a LangChain model call")
    def on_chat_model_start(
        self,
        serialized: Any,
        messages: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        **more: Any,
    ) -> None:
        run, parameters = self._add(run_id, parent_run_id), more.get("invocation_params") or {}
        payload = langchain_calls.request(more.get("metadata") or {}, parameters)
        if (
            (current := self._host.current())
            and current.source == "langgraph"
            and current.kind == "chat"
        ):
            current.leave()  # another call of the same batch
        scope = self._start(run, payload, input=messages[0], tools=parameters.get("tools"))
        scope.enter(may_end_elsewhere=True)

    def on_llm_start(self, serialized: Any, prompts: Any, **more: Any) -> None:
        self.on_chat_model_start(serialized, prompts, **more)

    @guarded("timing a LangChain stream")
    def on_llm_new_token(self, token: Any, *, run_id: UUID, **more: Any) -> None:
        if (run := self._runs.get(run_id)) and run.scope:
            run.scope.leave()  # From here on, the code that runs is the reader's.
            run.scope.chunk()

    @guarded("ending a LangChain model call")
    def on_llm_end(self, response: Any, *, run_id: UUID, **more: Any) -> None:
        try:
            if (run := self._runs.get(run_id)) and run.scope:
                run.scope.record(**langchain_calls.reply(response, self._host.content))
        finally:
            self._end(run_id)

    @guarded("starting a LangChain tool")
    def on_tool_start(
        self,
        serialized: Any,
        input_str: str,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        **more: Any,
    ) -> None:
        name, inputs = read(serialized, "name") or more.get("name"), more.get("inputs")
        payload = Tool(
            name, more.get("tool_call_id"), "function", read(serialized, "description") or None
        )
        run = self._add(run_id, parent_run_id)
        self._start(run, payload, input=input_str if inputs is None else inputs).enter(
            may_end_elsewhere=True
        )

    @guarded("ending a LangChain tool")
    def on_tool_end(self, output: Any, *, run_id: UUID, **more: Any) -> None:
        try:
            if (run := self._runs.get(run_id)) and run.scope:
                is_message = getattr(output, "type", None) == "tool"
                if is_message and output.status == "error":
                    run.scope.record(error=True, error_type="tool_error")
                else:
                    run.scope.record(output=output.content if is_message else output)
        finally:
            self._end(run_id)

    @guarded("starting a LangChain retriever")
    def on_retriever_start(
        self,
        serialized: Any,
        query: str,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        **more: Any,
    ) -> None:
        scope = self._start(
            self._add(run_id, parent_run_id), Retrieval(more.get("name")), input=query
        )
        scope.enter(may_end_elsewhere=True)

    @guarded("ending a LangChain retriever")
    def on_retriever_end(self, documents: Any, *, run_id: UUID, **more: Any) -> None:
        try:
            if self._host.content and (run := self._runs.get(run_id)) and run.scope:
                run.scope.record(output=langchain_calls.documents(documents))
        finally:
            self._end(run_id)
