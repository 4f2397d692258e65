"""Follows an error up its trace, since each span that an exception passes records it again."""

from __future__ import annotations

from contextlib import suppress

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import StatusCode

from runspan.otel import names as n
from runspan.privacy.gate import Gate
from runspan.privacy.redaction import REDACTED
from runspan.traces.spans import attributes_of, ids_of

_MOST_OPEN_SPANS = 65_536


class EscapedErrors:
    """Knows the open spans above a failure whose text was withheld, in whole or in part.

    It relies on hearing of a span before its parent, which is the order in which they end.
    """

    def __init__(self) -> None:
        self._above: dict[tuple[int, int], bool] = {}

    def reached(self, span: ReadableSpan) -> bool:
        """Whether this span may repeat such a text. Ask once, when it has ended."""
        return bool(self._above) and self._above.pop(ids_of(span), False)

    def pass_up(self, span: ReadableSpan) -> None:
        if span.parent is None or span.parent.is_remote:
            return
        self._above[span.parent.trace_id, span.parent.span_id] = True
        if len(self._above) > _MOST_OPEN_SPANS:  # Their spans ended first, and will never ask.
            with suppress(KeyError, RuntimeError):  # Another thread is doing the same.
                del self._above[next(iter(self._above))]


def hides_an_error(admitted: ReadableSpan, gate: Gate) -> bool:
    """Whether the span failed, and may leave without all that its error said."""
    status = admitted.status
    if status.status_code is not StatusCode.ERROR:
        return False
    said = [status.description]
    for attributes in map(attributes_of, admitted.events):
        said += attributes.get(n.EXCEPTION_MESSAGE), attributes.get(n.EXCEPTION_STACKTRACE)
    if any(said):
        return REDACTED in str(said)
    return not (gate.content and gate.tools.shows(failed=True))
