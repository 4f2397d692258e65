"""OpenTelemetry's switch for code that no instrumentor should trace."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry.context import _SUPPRESS_INSTRUMENTATION_KEY, Context, attach, detach

# Older instrumentors, and some of today's, set the key by its plain name.
_KEYS = frozenset({_SUPPRESS_INSTRUMENTATION_KEY, "suppress_instrumentation"})


def is_suppressed(context: Context) -> bool:
    """Whether the context tells instrumentors to record nothing."""
    return not _KEYS.isdisjoint(context) and any(map(context.get, _KEYS))


@contextmanager
def untraced() -> Iterator[None]:
    """A block that no instrumentor traces, for the requests that runspan itself sends."""
    token = attach(Context(dict.fromkeys(_KEYS, True)))
    try:
        yield
    finally:
        detach(token)
