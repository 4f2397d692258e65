"""Traces Pydantic AI, through a capability or, in releases that have none, through its graph."""

from __future__ import annotations

import sys
from typing import Any, Final

from pydantic_ai import Embedder, exceptions
from pydantic_ai.models.fallback import FallbackModel

from runspan._core.events import Embeddings, Usage
from runspan._core.wire import provider_name, read
from runspan._record.integrations import Host

_CONTROL_FLOW: Final[dict[str, Any]] = {
    "ApprovalRequired": "paused",
    "CallDeferred": "paused",
    "SkipToolExecution": "done",
    "SkipModelRequest": "done",
    "RunTimedOut": "failed",
    "RunCancelled": "cancelled",
}


def install(host: Host) -> None:
    for name, outcome in _CONTROL_FLOW.items():
        if hasattr(exceptions, name):
            host.control_flow[getattr(exceptions, name)] = outcome
    if hasattr(sys.modules.get("pydantic_ai.capabilities"), "CapabilityOrdering"):
        from runspan._record.integrations.pydantic_ai.capability import trace_runs
    else:
        from runspan._record.integrations.pydantic_ai.graph import trace_runs
    trace_runs(host)

    def answered_by(wrapped: Any, fallback: Any, args: Any, kwargs: Any) -> Any:
        if args and (chat := host.current()) is not None and chat.kind == "chat":
            provider = provider_name(read(args[0], "system"))
            chat.record(model=read(args[0], "model_name"), provider=provider)
        return wrapped(*args, **kwargs)

    async def embed(wrapped: Any, embedder: Any, args: Any, kwargs: Any) -> Any:
        model = embedder.model
        provider, _, name = model.rpartition(":") if isinstance(model, str) else ("", "", "")
        payload = Embeddings(
            model=name or read(model, "model_name"),
            provider=provider_name(provider or read(model, "system")),
        )
        with host.start(payload, input=args[0] if args else kwargs.get("inputs")) as scope:
            result = await wrapped(*args, **kwargs)
            with host.guard("reading Pydantic AI's embeddings"):
                tokens = result.usage.input_tokens
                scope.record(usage=Usage(input=tokens) if tokens else None)
                scope.record(dimensions=len(result.embeddings[0]) if result.embeddings else None)
            return result

    host.patch(FallbackModel, "_set_span_attributes", answered_by, optional=True)
    host.patch(Embedder, "embed", embed)
