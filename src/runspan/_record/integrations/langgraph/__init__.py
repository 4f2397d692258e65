"""Traces LangChain and LangGraph, through a callback handler and a few patches."""

from __future__ import annotations

from contextvars import ContextVar
from functools import partial
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import config
from langchain_core.tools import BaseTool
from langchain_core.tracers import context as hooks

from runspan._core.wire import read
from runspan._record.integrations import Host
from runspan._record.integrations.langgraph import embeddings, graphs
from runspan._record.integrations.langgraph.handler import Handler


def install(host: Host) -> None:
    handler = Handler(host)
    hooks.register_configure_hook(ContextVar("runspan", default=handler), inheritable=True)
    host.on_removal(partial(hooks._configure_hooks.remove, hooks._configure_hooks[-1]))

    def set_context(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        """Makes the run's scope current in the context that the user's function gets."""
        handler.carry(read(args[0] if args else None, "callbacks", "parent_run_id"))
        return wrapped(*args, **kwargs)

    async def cancellable(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        """Ends the open scopes on cancellation, because LangChain calls no callback then."""
        with handler.ending_runs_on_error():
            return await wrapped(*args, **kwargs)

    host.patch(config, "_set_config_context", set_context, optional=True)
    host.patch(BaseRetriever, "ainvoke", cancellable)
    host.patch(BaseTool, "arun", cancellable)
    host.patch(BaseChatModel, "agenerate", cancellable)
    embeddings.install(host)
    graphs.install(host, handler.on_interrupt)
