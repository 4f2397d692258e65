"""Hooks into LangGraph itself, which an application that uses only LangChain never loads."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from runspan._record.integrations import Host


def is_a(value: object, module: str, name: str) -> bool:
    """Whether the value is of a class of LangGraph's, such as ("errors", "GraphInterrupt")."""
    return isinstance(value, getattr(sys.modules.get(f"langgraph.{module}"), name, ()))


def install(host: Host, on_interrupt: Callable[[Any], object]) -> None:
    def name_control_flow(errors: Any) -> None:
        host.control_flow |= {errors.ParentCommand: "done", errors.GraphBubbleUp: "paused"}

    host.on_import("langgraph.errors", name_control_flow)
    host.on_import("langgraph.callbacks", partial(_watch_interrupts, host, on_interrupt))


def _watch_interrupts(host: Host, on_event: Callable[[Any], object], callbacks: Any) -> None:
    """Has `on_event` called with the event of each interrupt of a graph."""

    class Interrupts(callbacks.GraphCallbackHandler):  # type: ignore[misc]
        """Passes each interrupt of a graph on."""

        run_inline = True

        def on_interrupt(self, event: Any) -> None:
            on_event(event)

    handler = Interrupts()

    def configure(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        """Adds our handler, since a graph's events go only to a call's own handlers."""
        manager = wrapped(*args, **kwargs)
        if handler not in manager.handlers:
            manager.handlers = [*manager.handlers, handler]
        return manager

    host.patch(callbacks, "_configure_graph_callbacks", configure, optional=True)
