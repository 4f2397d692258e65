"""Content that is kept beside a span, so that only the exporters that ask for it get it.

A provider gives the same span to all its exporters. On a provider that `connect` shares with the
application, the span therefore has no content. A route or a guard finds the content by the span's
ids, for as long as the open span or the SDK's ended copy of it is alive.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any
from weakref import WeakValueDictionary

from runspan._core.privacy.policy import Privacy
from runspan._core.weak_id_map import WeakIdMap


class PrivateContent:
    """The content that is kept off one span, with the `policy` that it was captured under."""

    def __init__(self, policy: Privacy) -> None:
        self.policy = policy
        self.attributes: dict[str, Any] = {}
        self.error_message: str | None = None
        # For each event's name and time, the attributes of the events that have them, in order.
        self.events: defaultdict[tuple[str, int], list[dict[str, Any]]] = defaultdict(list)


_by_ids: WeakValueDictionary[tuple[int, int], PrivateContent] = WeakValueDictionary()
_owners: WeakIdMap[PrivateContent] = WeakIdMap()


def of_open_span(open_span: Any, policy: Privacy) -> PrivateContent:
    """The private content of an open span, which is made if the span has none yet."""
    if (content := _owners.get(open_span)) is None:
        context = open_span.get_span_context()
        content = _by_ids[context.trace_id, context.span_id] = PrivateContent(policy)
        _owners.put(open_span, content)
    return content


def release(span: Any) -> None:
    """Drops the open span's hold on its content, once the span has ended."""
    _owners.remove(span)


def find(ended_span: Any) -> PrivateContent | None:
    """The private content of an ended span, or None if it has none."""
    context = ended_span.context
    return _by_ids.get((context.trace_id, context.span_id)) if context else None


def keep_alive(ended_span: Any) -> None:
    """Keeps the content for an exporter that gets the span later, from a batch."""
    if (content := find(ended_span)) is not None:
        _owners.put(ended_span, content)
