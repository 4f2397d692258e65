"""Traces LlamaIndex, through two handlers that its root dispatcher calls synchronously."""

from __future__ import annotations

from typing import Any

from llama_index.core.instrumentation import get_dispatcher
from llama_index.core.instrumentation.event_handlers import BaseEventHandler
from llama_index.core.instrumentation.span_handlers import NullSpanHandler

from runspan._record.integrations import Host
from runspan._record.integrations.llama_index.spans import Spans


def install(host: Host) -> None:
    spans = Spans(host)

    class SpanHandler(NullSpanHandler):  # type: ignore[misc]
        """Passes the starts and ends of LlamaIndex's spans on."""

        def span_enter(self, id_: str, bound_args: Any, instance: Any = None, **more: Any) -> None:
            spans.enter(id_, more.get("parent_id"), instance, bound_args.arguments)

        def span_exit(self, id_: str, result: Any = None, **more: Any) -> None:
            spans.exit(id_, result, None)

        def span_drop(self, id_: str, err: BaseException | None = None, **more: Any) -> None:
            spans.exit(id_, None, err)

    class EventHandler(BaseEventHandler):  # type: ignore[misc]
        """Passes LlamaIndex's events on."""

        def handle(self, event: Any, **more: Any) -> None:
            spans.on_event(event)

    dispatcher = get_dispatcher()

    def remove() -> None:
        """Takes our handlers out of the dispatcher, which has no method for that."""
        for name, ours in (("span_handlers", SpanHandler), ("event_handlers", EventHandler)):
            others = [each for each in getattr(dispatcher, name) if type(each) is not ours]
            setattr(dispatcher, name, others)

    host.on_removal(remove)
    dispatcher.add_span_handler(SpanHandler())
    dispatcher.add_event_handler(EventHandler())
