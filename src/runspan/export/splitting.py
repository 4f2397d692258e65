"""Splits an encoded OTLP request of metrics or log records that is over a destination's limit."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any


def item_count(request: Any) -> int:
    return sum(len(items) for items in _item_lists(request))


def parts(request: Any, *, most_bytes: int | None, most_items: int | None) -> Iterator[Any]:
    """Requests within the limits, which have all the items between them."""
    count = item_count(request)
    if count <= 1 or (
        count <= (most_items or count) and request.ByteSize() <= (most_bytes or 2**62)
    ):
        yield request
        return
    for start, stop in ((0, count // 2), (count // 2, count)):
        yield from parts(_slice(request, start, stop), most_bytes=most_bytes, most_items=most_items)


def _item_lists(request: Any) -> Iterator[Any]:
    for resource in getattr(request, "resource_logs", ()):
        yield from (scope.log_records for scope in resource.scope_logs)
    for scope in _metric_scopes(request):
        yield from map(_points, scope.metrics)


def _metric_scopes(request: Any) -> list[Any]:
    resources = getattr(request, "resource_metrics", ())
    return [scope for resource in resources for scope in resource.scope_metrics]


def _points(metric: Any) -> Any:
    return getattr(metric, metric.WhichOneof("data")).data_points


def _slice(request: Any, start: int, stop: int) -> Any:
    part, offset = type(request)(), 0
    part.CopyFrom(request)
    for items in _item_lists(part):
        count = len(items)
        del items[max(stop - offset, 0) :]
        del items[: max(start - offset, 0)]
        offset += count
    for scope in _metric_scopes(part):
        for index in reversed(range(len(scope.metrics))):
            if not _points(scope.metrics[index]):
                del scope.metrics[index]
    return part
