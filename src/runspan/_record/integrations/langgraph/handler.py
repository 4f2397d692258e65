"""Turns LangChain's callbacks into scopes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler

from runspan._core.events import Dispatch, Retrieval, Start, Tool, Workflow
from runspan._core.wire import read
from runspan._record.integrations import Host, Scope, guarded
from runspan._record.integrations.langgraph import readings
from runspan._record.integrations.langgraph.graphs import is_a
from runspan._record.integrations.langgraph.runs import LangChainRun, Runs

_begun: ContextVar[list[UUID] | None] = ContextVar("runspan runs", default=None)


class Handler(BaseCallbackHandler):
    """The callback handler that LangChain calls for every run."""

    run_inline = True

    def __init__(self, host: Host) -> None:
        self.report = host.report
        self._host = host
        self._runs = Runs(host)

    def carry(self, run_id: UUID | None) -> None:
        """Makes the run's scope current in this context."""
        if (run := self._runs.get(run_id)) is not None and run.scope is not None:
            run.scope.carry()

    @contextmanager
    def ending_runs_on_error(self) -> Iterator[None]:
        """A block that ends the runs begun inside it, if an exception leaves it."""
        token = _begun.set(begun := list[UUID]())
        try:
            yield
        except BaseException as error:
            for run_id in begun:
                self.on_chain_error(error, run_id=run_id)
            raise
        finally:
            _begun.reset(token)

    def _add(self, run_id: UUID, more: dict[str, Any]) -> LangChainRun:
        if (begun := _begun.get()) is not None:
            begun.append(run_id)
        return self._runs.add(run_id, more.get("parent_run_id"))

    def _start(
        self, run: LangChainRun, payload: Start, more: dict[str, Any], **options: Any
    ) -> Scope:
        """Starts a run's scope. The top run also gets the session, labels and tags."""
        if run.parent is None:
            metadata = more.get("metadata") or {}
            run.thread = options["session"] = metadata.get("thread_id")
            options["labels"] = self._host.labels(metadata)
            options["attributes"] = readings.tags(more.get("tags"))
        return self._runs.start(run, payload, **options)

    @guarded("starting a LangChain run")
    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **more: Any) -> None:
        run, metadata = self._add(run_id, more), more.get("metadata") or {}
        run.name, run.input = more.get("name") or read(serialized, "name"), inputs
        run.namespace, parent = metadata.get("langgraph_checkpoint_ns"), run.parent
        if parent is None:
            self._start_root(run, metadata, more)
        elif run.namespace != parent.namespace and run.name == metadata.get("langgraph_node"):
            self._start_node(run, parent, more.get("tags") or ())
        elif "lc_hub_repo" in metadata:
            parent.prompt = metadata

    def _start_root(
        self, run: LangChainRun, metadata: dict[str, Any], more: dict[str, Any]
    ) -> None:
        """Starts the top run as an agent or a workflow, which may resume a paused one."""
        is_agent = "agent" in str(metadata.get("ls_integration")) or "lc_agent_name" in metadata
        payload = Dispatch(name=run.name) if is_agent else Workflow(name=run.name)
        if run.input is None or is_a(run.input, "types", "Command"):
            reply = read(run.input, "resume")
            self._start(run, payload, more, resumes=metadata.get("thread_id"), reply=reply)
        elif type(run.input) is dict and run.input.keys() == {"input"} and run.input["input"] == "":
            self._start(run, payload, more)  # A streamed chain gives its input only at its end.
        else:
            self._start(run, payload, more, input=readings.conversation(run.input))

    def _start_node(self, run: LangChainRun, graph: LangChainRun, tags: Any) -> None:
        """Starts a graph's node or a `@task`, and first its graph if that has no scope yet."""
        if "langsmith:hidden" in tags:
            return
        # Only its first node shows that a nested run is a graph.
        if not graph.own and any(tag.startswith("graph:step:") for tag in tags):
            given = readings.conversation(graph.input)
            self._runs.start(graph, Dispatch(name=graph.name), input=given)
            above = graph.parent
            while above is not None:
                above.holds_graph, above = True, above.parent
        self._runs.start_node(run, graph).enter(may_end_elsewhere=True)

    @guarded("ending a LangChain run")
    def on_chain_end(self, outputs: Any, *, run_id: UUID, **more: Any) -> None:
        with self._ending(run_id) as (run, scope):
            if run is None or scope is None:
                return
            if run.node is not None:
                self._add_calls_never_run(run, scope, outputs)
            elif scope.content and not run.paused:
                said = readings.conversation(outputs)
                structured = read(outputs, "structured_response")
                scope.record(output=structured or (said if said is outputs else said[-1:]))
                if not scope.has("input"):
                    scope.record(input=readings.conversation(more.get("inputs")))

    def _add_calls_never_run(self, run: LangChainRun, node: Scope, outputs: Any) -> None:
        """Adds spans for calls that had no callbacks: refused ones and unknown tools."""
        for message in () if run.holds_graph else readings.tool_messages(outputs):
            call_id = message.tool_call_id
            if message.status != "error" or call_id in run.call_ids:
                continue
            if any(old.tool_call_id == call_id for old in readings.tool_messages(run.input)):
                continue
            run.call_ids.add(call_id)
            payload = Tool(name=message.name, call_id=call_id, type="function")
            tool = self._host.start(payload, parent=node)
            if readings.is_refusal(message):
                tool.record(outcome="rejected")
            else:
                tool.record(error=True, error_type="tool_error", output=message.content)
            tool.finish()

    @contextmanager
    def _ending(self, run_id: UUID) -> Iterator[tuple[LangChainRun | None, Scope | None]]:
        """Yields a run and its own scope, if it has one, and ends the run after the block."""
        run = self._runs.get(run_id)
        try:
            yield run, run.scope if run is not None and run.own else None
        finally:
            self._runs.end(run_id)

    @guarded("ending a LangChain run")
    def on_chain_error(self, error: BaseException, *, run_id: UUID, **more: Any) -> None:
        run = self._runs.get(run_id)
        if run and run.scope and run.own and is_a(error, "errors", "GraphRecursionError"):
            run.scope.record(reason="max_attempts")
        self._runs.end(run_id, error)

    on_llm_error = on_tool_error = on_retriever_error = on_chain_error

    @guarded("pausing a graph")
    def on_interrupt(self, event: Any) -> None:
        if (run := self._runs.get(event.run_id)) is not None:
            run.paused = True

    @guarded("starting a LangChain model call")
    def on_chat_model_start(
        self, serialized: Any, messages: Any, *, run_id: UUID, **more: Any
    ) -> None:
        run, parameters = self._add(run_id, more), more.get("invocation_params") or {}
        prompt = run.parent.prompt if run.parent else {}
        payload = readings.request(more.get("metadata") or {}, parameters, prompt)
        current = self._host.current()
        if current and current.source == "langgraph" and current.kind == payload.kind:
            current.leave()  # another call of the same batch
        chat = self._start(run, payload, more, input=messages[0], tools=parameters.get("tools"))
        chat.enter(may_end_elsewhere=True)

    def on_llm_start(self, serialized: Any, prompts: Any, **more: Any) -> None:
        self.on_chat_model_start(serialized, prompts, **more)

    @guarded("timing a LangChain stream")
    def on_llm_new_token(self, token: Any, *, run_id: UUID, **more: Any) -> None:
        if (run := self._runs.get(run_id)) and run.scope:
            run.scope.leave()  # From here on, the code that runs is the reader's.
            has_output = token or read(more.get("chunk"), "message", "tool_call_chunks")
            if has_output:
                run.scope.chunk()
            if read(usage := read(more.get("chunk"), "message", "usage_metadata"), "input_tokens"):
                run.counts = [*run.counts[-1:], usage]

    @guarded("ending a LangChain model call")
    def on_llm_end(self, response: Any, *, run_id: UUID, **more: Any) -> None:
        with self._ending(run_id) as (run, chat):
            if run is not None and chat is not None:
                # LangChain adds up the chunks' counts, even if each restates those before it.
                latest = run.counts[-1] if len(run.counts) > 1 else None
                chat.record(**readings.reply(response, latest))

    @guarded("starting a LangChain tool")
    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **more: Any) -> None:
        run, inputs = self._add(run_id, more), more.get("inputs")
        run.call_id = more.get("tool_call_id")
        run.call_ids.add(run.call_id)
        payload = Tool(
            name=read(serialized, "name") or more.get("name"),
            call_id=run.call_id,
            type="function",
            description=read(serialized, "description") or None,
        )
        tool = self._start(run, payload, more, input=input_str if inputs is None else inputs)
        tool.enter(may_end_elsewhere=True)

    @guarded("ending a LangChain tool")
    def on_tool_end(self, output: Any, *, run_id: UUID, **more: Any) -> None:
        with self._ending(run_id) as (run, tool):
            if run is None or tool is None:
                return
            replies = [m for m in readings.tool_messages(output) if m.tool_call_id == run.call_id]
            tool.record(output=replies[-1].content if replies else output)
            if replies and replies[-1].status == "error":
                tool.record(error=True, error_type="tool_error")

    @guarded("starting a LangChain retriever")
    def on_retriever_start(self, serialized: Any, query: str, *, run_id: UUID, **more: Any) -> None:
        payload = Retrieval(source=more.get("name"))
        scope = self._start(self._add(run_id, more), payload, more, input=query)
        scope.enter(may_end_elsewhere=True)

    @guarded("ending a LangChain retriever")
    def on_retriever_end(self, documents: Any, *, run_id: UUID, **more: Any) -> None:
        with self._ending(run_id) as (_, scope):
            if scope is not None and scope.content:
                scope.record(output=readings.documents(documents))
