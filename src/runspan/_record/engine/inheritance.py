"""A context that a thread or a forked process has only inherited, and so only borrows.

A worker that starts during one request may serve many others. So what it inherited stops applying,
in every copy of the context, when the scope or the `bind` that it came from ends.
"""

from __future__ import annotations

import mmap
from typing import Any

import wrapt
from opentelemetry.context import Context, create_key
from opentelemetry.trace import INVALID_SPAN, set_span_in_context

INHERITANCE_KEY = create_key("runspan-inheritance")
# The API's own key, learnt by using it. Going to it directly saves a copy of the context per scope.
(SPAN_KEY,) = set_span_in_context(INVALID_SPAN, Context())


class Inheritance:
    """What one thread or process has inherited. It runs in `context()`, a copy of `original`.

    Other libraries read a context directly. So its span is a proxy and its mappings, such as the
    baggage, are copies, and `end` empties those wherever they have been copied to.
    """

    def __init__(self, original: Context, ended: bytearray | mmap.mmap | None = None) -> None:
        """`ended` is one byte that says whether it has ended. With none, it never will."""
        self._ended = ended or bytearray(1)
        self._values: dict[str, Any] = {**original, INHERITANCE_KEY: self}
        if ended is not None:
            for key, value in original.items():
                if type(value) is dict:
                    self._values[key] = value.copy()
                elif key == SPAN_KEY:
                    self._values[key] = wrapt.ObjectProxy(value)

    def context(self) -> Context:
        """The context to run the thread or the process in."""
        return Context(self._values)

    @property
    def has_ended(self) -> bool:
        return bool(self._ended[0])

    def end(self) -> None:
        """Makes the inherited span and values stop applying, in every copy of the context."""
        self._ended[0] = 1
        for key, value in self._values.items():
            if type(value) is dict:
                value.clear()
            elif key == SPAN_KEY:
                value.__wrapped__ = INVALID_SPAN

    def removed_from(self, context: Context) -> Context:
        """The context with only what has been set in it since it was inherited."""
        inherited = self._values
        return Context({k: v for k, v in context.items() if inherited.get(k) is not v})
