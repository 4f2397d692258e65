"""Keeps our processor at work whatever the application does to stop the uploads to OpenAI."""

from __future__ import annotations

from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from agents import tracing
from agents.tracing.provider import DefaultTraceProvider
from agents.tracing.spans import NoOpSpan
from agents.tracing.traces import NoOpTrace

from runspan._record.integrations import Host
from runspan._record.integrations.openai_agents.processor import Processor


def register(host: Host, processor: Processor) -> None:
    """Adds the processor, and keeps it there when the application replaces the processors."""

    def set_processors(wrapped: Any, provider: Any, args: Any, kwargs: Any) -> None:
        given = args[0] if args else kwargs["processors"]
        wrapped([*(each for each in given if each is not processor), processor])

    def remove() -> None:
        processor.is_idle = True  # Older releases cannot remove one.
        if hasattr(provider := tracing.get_trace_provider(), "remove_processor"):
            provider.remove_processor(processor)

    tracing.add_trace_processor(processor)
    host.on_removal(remove)
    host.patch(DefaultTraceProvider, "set_processors", set_processors)
    _trace_while_disabled(host, processor)


def _trace_while_disabled(host: Host, processor: Processor) -> None:
    """Keeps tracing when the application disables the SDK's tracing as a whole.

    What the disabled provider declines goes to a second provider, which has only our processor.
    That one still declines a single run whose own config disables tracing.
    """
    private, private_traces = DefaultTraceProvider(), WeakValueDictionary[str, Any]()
    private.set_disabled(False)
    private.register_processor(processor)

    def create(name: str, wrapped: Any, provider: Any, args: Any, kwargs: Any) -> Any:
        if provider is private:
            return wrapped(*args, **kwargs)
        current = tracing.get_current_trace()
        # Nothing of a private trace may be uploaded later. Another tracer may have wrapped it.
        if current is None or current.trace_id not in private_traces:
            made = wrapped(*args, **kwargs)
            if type(made) is not NoOpTrace and (type(made) is not NoOpSpan or current is None):
                return made
        made = getattr(private, name)(*args, **kwargs)
        if name == "create_trace":
            private_traces[made.trace_id] = made
        return made

    for name in ("create_trace", "create_span"):
        host.patch(DefaultTraceProvider, name, partial(create, name))
