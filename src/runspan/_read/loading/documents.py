"""Records and whole files of finished spans, in any shape."""

from __future__ import annotations

from collections.abc import Iterable

import msgspec
from opentelemetry.sdk.trace import ReadableSpan

from runspan._core import lines
from runspan._core.lines import FormatError, Line, Record
from runspan._read.loading import shapes
from runspan._read.traces.saved import SavedSpan, readable
from runspan._send.sinks.appending import StrPath


class Reading(msgspec.Struct):
    """The spans of one file. `unreadable` has the number of each line that lost something."""

    spans: list[ReadableSpan] = []
    unreadable: list[int] = []


def has_signals(record: Record) -> bool:
    """Whether the record is OTLP, or holds a span or a score in any known shape."""
    return shapes.is_request(record) or next(shapes.found_in(record), None) is not None


def spans_in(record: Record) -> tuple[list[SavedSpan], str | None]:
    """The spans that are sound, and what is wrong with the first that is not."""
    found = list(shapes.found_in(record))
    spans = [each for each in found if not isinstance(each, str)]
    return spans, next((each for each in found if isinstance(each, str)), None)


def why_no_spans(record: Record) -> str:
    held = [name for key, name in shapes.OTHER_SIGNALS.items() if key in record]
    return f"it has only {' and '.join(held)}, and no spans" if held else "it has no spans"


def read_file(path: StrPath) -> Reading:
    with open(path, "rb") as file:
        return read(lines.read(file))


def read(source: Iterable[Line]) -> Reading:
    """Reads the spans in these lines. It raises `FormatError` if there is none."""
    reading, first_cause = Reading(), None
    for line in source:
        if line.record is None:
            cause: str | None = lines.why_unreadable(line)
        elif has_signals(line.record):
            spans, cause = spans_in(line.record)
            reading.spans += [readable(span) for span in spans if span.provenance == "tracer"]
        else:
            cause = "it is JSON of another kind"
        if cause is not None:
            reading.unreadable.append(line.number)
        cause = cause or why_no_spans(line.record or {})
        first_cause = first_cause or f"line {line.number}: {cause}"
    if first_cause is None:
        raise FormatError("it is empty")
    if not reading.spans:
        raise FormatError(
            f"{first_cause}; it has no OTLP/JSON spans, nor any in another known shape"
        )
    return reading
