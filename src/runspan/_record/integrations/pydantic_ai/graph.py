"""Follows a run through the nodes of its graph, in releases that have no capabilities."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from pydantic_ai import Agent, ModelRequestNode
from pydantic_ai.toolsets import CombinedToolset

from runspan._core.wire import read
from runspan._record.integrations import Host, Scope
from runspan._record.integrations.pydantic_ai.run import TracedAgentRun, includes_content


@dataclass
class _Traced:
    """A run, with its latest model call in the shapes that a capability would get."""

    run: TracedAgentRun
    is_streaming: bool = False
    chat: Scope | None = None
    ctx: Any = None
    request: Any = None
    response: Any = None

    @contextmanager
    def requesting(self, *, streaming: bool) -> Iterator[None]:
        self.is_streaming, self.chat, self.response = streaming, None, None
        try:
            yield
        except BaseException as error:
            self.run.end_chat(self.ctx, self.chat, self.request, self.response, error)
            raise
        self.run.end_chat(self.ctx, self.chat, self.request, self.response, None)


_current: ContextVar[_Traced | None] = ContextVar("runspan run", default=None)
_call_id: ContextVar[str | None] = ContextVar("runspan call id", default=None)


def trace_runs(host: Host) -> None:
    @asynccontextmanager
    async def iterate(wrapped: Any, agent: Any, args: Any, kwargs: Any) -> AsyncIterator[Any]:
        traced, outer = (
            _Traced(TracedAgentRun(host, content=includes_content(agent))),
            _current.get(),
        )
        ctx = _run_context(agent, args, kwargs)
        traced.run.start(ctx)
        _current.set(traced)
        try:
            async with wrapped(*args, **kwargs) as agent_run:
                ctx.run_id = read(agent_run, "run_id")
                yield agent_run
        except BaseException as error:
            traced.run.end(ctx, None, error)
            raise
        finally:
            _current.set(outer)
        streamed = SimpleNamespace(output=read(traced.response, "text"))
        traced.run.end(ctx, agent_run.result or streamed, None)

    host.patch(Agent, "iter", iterate)
    host.patch(ModelRequestNode, "_prepare_request", _prepare)
    host.patch(ModelRequestNode, "_make_request", _request)
    host.patch(ModelRequestNode, "stream", _stream)
    host.patch(CombinedToolset, "call_tool", _call_tool)


def _run_context(agent: Any, args: Any, kwargs: Any) -> Any:
    """What a capability would get as the run's context, made from the call's arguments."""
    metadata = kwargs.get("metadata")
    return SimpleNamespace(
        agent=agent,
        model=kwargs.get("model") or agent.model,
        prompt=args[0] if args else kwargs.get("user_prompt"),
        messages=kwargs.get("message_history"),
        metadata=metadata if isinstance(metadata, dict) else None,
    )


async def _prepare(wrapped: Any, node: Any, args: Any, kwargs: Any) -> Any:
    """Starts the chat once its request has been prepared."""
    prepared = await wrapped(*args, **kwargs)
    if (traced := _current.get()) is not None:
        settings, parameters, messages, traced.ctx = prepared[-4:]
        traced.request = SimpleNamespace(
            model=traced.ctx.model,
            model_settings=settings,
            model_request_parameters=parameters,
            messages=messages,
            streaming=traced.is_streaming,
        )
        traced.chat = traced.run.start_chat(traced.ctx, traced.request)
    return prepared


async def _request(wrapped: Any, node: Any, args: Any, kwargs: Any) -> Any:
    if (traced := _current.get()) is None:
        return await wrapped(*args, **kwargs)
    with traced.requesting(streaming=False):
        next_node = await wrapped(*args, **kwargs)
        traced.response = read(next_node, "model_response")
        return next_node


@asynccontextmanager
async def _stream(wrapped: Any, node: Any, args: Any, kwargs: Any) -> AsyncIterator[Any]:
    if (traced := _current.get()) is None:
        async with wrapped(*args, **kwargs) as stream:
            yield stream
        return
    with traced.requesting(streaming=True):
        async with wrapped(*args, **kwargs) as stream:
            if traced.chat is not None:
                traced.chat.leave()  # From here on, the code that runs is the reader's.
            yield stream
        traced.response = stream.response


async def _call_tool(wrapped: Any, toolset: Any, args: Any, kwargs: Any) -> Any:
    """Traces a tool call once, although a toolset may pass it on to another."""
    given = dict(zip(("name", "tool_args", "ctx", "tool"), args, strict=False)) | kwargs
    traced, ctx, definition = _current.get(), given["ctx"], given["tool"].tool_def
    if traced is None or definition.kind == "output" or _call_id.get() == ctx.tool_call_id:
        return await wrapped(*args, **kwargs)
    call = SimpleNamespace(
        tool_name=given["name"], tool_call_id=ctx.tool_call_id, args=given["tool_args"]
    )
    tool, token = traced.run.start_tool(call, definition), _call_id.set(ctx.tool_call_id)
    try:
        result = await wrapped(*args, **kwargs)
    except BaseException as error:
        traced.run.end_tool(ctx, tool, None, error)
        raise
    finally:
        _call_id.reset(token)
    traced.run.end_tool(ctx, tool, result, None)
    return result
