"""A back end's list of traces shows only what the top span of each says: its headline.

So a root takes the question and the answer from beneath if it has none, and a run under a web
framework's span either hands its headline up or starts a tree of its own.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace
from opentelemetry.trace import NonRecordingSpan

from runspan.engine.nodes import Node
from runspan.engine.runs import Run
from runspan.events import Result
from runspan.events.place import Counts
from runspan.otel import foreign


def noted(node: Node, result: Result, counts: Counts) -> Counts:
    """Keeps what an ending scope was asked and answered. The root's counts get both."""
    run = node.run
    if node.place.root:
        return replace(counts, question=run.question, answer=run.answer)
    if node.kind.content == "messages" and not run.over:
        run.question = run.question or result.input or node.started.input
        run.answer = result.output or run.answer
    return counts


def stands_apart(above: Any, run: Run, tops: Mapping[int, Any]) -> bool:
    """Whether the back end would wait in vain for the span above, which is sent elsewhere.

    `tops` has the open top spans of the run's own provider.
    """
    if above is None or isinstance(above, NonRecordingSpan):
        return False
    run.top_span = tops.get(above.get_span_context().trace_id)
    return run.top_span is None and not foreign.is_ours(getattr(above, "attributes", None) or {})
