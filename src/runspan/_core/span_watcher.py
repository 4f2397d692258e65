"""The base of the span processors that watch other libraries' spans on a provider."""

from __future__ import annotations

from typing import Any

from opentelemetry.sdk.trace import SpanProcessor
from typing_extensions import Self

from runspan._core.weak_id_map import WeakIdMap

_by_provider: WeakIdMap[dict[type, Any]] = WeakIdMap()


class SpanWatcher(SpanProcessor):
    """A span processor that reads other libraries' spans, and exports nothing."""

    takes_light_spans = False  # Those are runspan's own.

    @classmethod
    def on(cls, provider: Any) -> Self:
        """The provider's one watcher of this class, which the first call adds.

        A processor cannot be removed from a provider, so everything on that provider shares it.
        """
        if (watchers := _by_provider.get(provider)) is None:
            _by_provider.put(provider, watchers := {})
        if cls not in watchers:
            watchers[cls] = cls()
            provider.add_span_processor(watchers[cls])
        watcher: Self = watchers[cls]
        return watcher

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Older releases of the SDK take the inherited None for a failure, and flush no further."""
        return True
