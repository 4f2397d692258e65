"""Tracks LangChain's tree of runs, and which of them have a scope."""

from __future__ import annotations

from dataclasses import dataclass, field
from time import time_ns
from typing import Any
from uuid import UUID

from runspan._core.events import Attempt, Retry, Start, Task
from runspan._core.wire import class_name
from runspan._record.integrations import Host, Scope
from runspan._record.integrations.langgraph.graphs import is_a


@dataclass(slots=True)
class Node:
    """A graph's node. After a failure its task stays open, since a retry may follow."""

    task: Scope
    tries: int = 1
    error: BaseException | None = None
    failed_at: int | None = None


@dataclass(slots=True, eq=False)
class LangChainRun:
    """One of LangChain's runs. Most are internal, and have no scope of their `own`."""

    parent: LangChainRun | None
    scope: Scope | None
    call_ids: set[str | None]  # of the tool calls that have a scope, in the whole tree
    own: bool = False
    name: str | None = None
    input: Any = None
    thread: Any = None
    namespace: str | None = None
    call_id: str | None = None
    paused: bool = False
    holds_graph: bool = False
    node: Node | None = None
    prompt: dict[str, Any] = field(default_factory=dict)
    counts: list[Any] = field(default_factory=list)  # of the last two chunks that had input tokens
    children: dict[UUID, None] = field(default_factory=dict)
    failed: dict[str | None, Node] = field(default_factory=dict)


class Runs:
    """The open runs, by their ids."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._open: dict[UUID | None, LangChainRun] = {}
        self.get = self._open.get

    def add(self, run_id: UUID, parent_id: UUID | None) -> LangChainRun:
        parent = self._open.get(parent_id)
        if parent is None:
            run = LangChainRun(parent=None, scope=None, call_ids=set())
        else:
            run = LangChainRun(parent=parent, scope=parent.scope, call_ids=parent.call_ids)
            parent.children[run_id] = None
        self._open[run_id] = run
        return run

    def start(self, run: LangChainRun, payload: Start, **options: Any) -> Scope:
        run.scope, run.own = self._host.start(payload, parent=run.scope, **options), True
        return run.scope

    def start_node(self, run: LangChainRun, graph: LangChainRun) -> Scope:
        """Starts the node's task or, if it has just failed, its next attempt."""
        run.scope = graph.scope
        node = run.node = graph.failed.pop(run.namespace, None)
        if node is None:
            run.node = Node(task=self.start(run, Task(name=run.name)))
            return run.node.task
        if node.tries == 1:
            self._host.past_attempt(node.task, 1, node.error, until=node.failed_at)
        node.tries += 1
        error_type = class_name(node.error) if node.error else None
        node.task.note(Retry(attempt=node.tries, error_type=error_type))
        run.scope = node.task
        return self.start(run, Attempt(number=node.tries))

    def end(self, run_id: UUID, error: BaseException | None = None) -> None:
        """Ends a run, with any children that are still open, and its failed nodes."""
        run = self._open.pop(run_id, None)
        if run is None:
            return
        if run.parent is not None:
            run.parent.children.pop(run_id, None)
        for child in list(run.children):  # A cancelled run does not end them all.
            self.end(child, GeneratorExit())
        for node in run.failed.values():
            node.task.finish(node.error, at=node.failed_at)
        if run.scope is None or not run.own:
            return
        if run.node is not None and run.parent is not None:
            _end_node(run.scope, run, run.parent, run.node, error)
            return
        if run.paused and error is None:
            self._host.pause(run.scope, key=run.thread, reason="input")
        run.scope.finish(error)


def _end_node(
    scope: Scope, run: LangChainRun, graph: LangChainRun, node: Node, error: BaseException | None
) -> None:
    """Ends one try of a node. After an error its task stays open, in case a retry follows."""
    scope.leave()
    if scope is not node.task:
        scope.finish(error)
    graph.paused |= is_a(error, "errors", "GraphInterrupt")
    if isinstance(error, Exception) and not is_a(error, "errors", "GraphBubbleUp"):
        node.error, node.failed_at = error, time_ns()
        graph.failed[run.namespace] = node
    else:
        node.task.finish(error)
