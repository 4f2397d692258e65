"""Files of finished spans: OTLP/JSON as exporters and Tempo write it, and Jaeger's downloads."""

from __future__ import annotations

from collections.abc import Iterable

import msgspec
from opentelemetry.sdk.trace import ReadableSpan

from runspan import lines
from runspan.lines import FormatError, Line, Record
from runspan.sinks.appending import StrPath
from runspan.traces import jaeger, otlp_json

_OTHER_SIGNALS = {"resourceLogs": "logs", "resourceMetrics": "metrics"}
_SIGNALS = ("resourceSpans", "batches", *_OTHER_SIGNALS)


class Reading(msgspec.Struct):
    """`unreadable` has the number of each line that lost something."""

    spans: list[ReadableSpan] = []
    unreadable: list[int] = []


def _request_in(record: Record) -> Record:
    return record["trace"] if isinstance(record.get("trace"), dict) else record


def has_signals(record: Record) -> bool:
    return not _request_in(record).keys().isdisjoint(_SIGNALS) or jaeger.is_download(record)


def spans_in(record: Record) -> tuple[list[ReadableSpan], str | None]:
    """The spans that are sound, and what is wrong with the first that is not."""
    try:
        request = jaeger.as_otlp(record) if jaeger.is_download(record) else _request_in(record)
    except otlp_json.DAMAGE as error:
        return [], f"a span is not as Jaeger writes it ({error!r:.60})"
    found = list(otlp_json.spans(request))
    spans = [each for each in found if not isinstance(each, str)]
    return spans, next((each for each in found if isinstance(each, str)), None)


def why_no_spans(record: Record) -> str:
    held = [name for key, name in _OTHER_SIGNALS.items() if key in record]
    return f"it has only {' and '.join(held)}, and no spans" if held else "it has no spans"


def read_file(path: StrPath) -> Reading:
    with open(path, "rb") as file:
        return read(lines.read(file))


def read(source: Iterable[Line]) -> Reading:
    """Raises `FormatError` if there is no span."""
    reading, first_cause = Reading(), None
    for line in source:
        if line.record is None:
            cause: str | None = lines.why_unreadable(line)
        elif has_signals(line.record):
            spans, cause = spans_in(line.record)
            reading.spans += spans
        else:
            cause = "it is JSON of another kind"
        if cause is not None:
            reading.unreadable.append(line.number)
        cause = cause or why_no_spans(line.record or {})
        first_cause = first_cause or f"line {line.number}: {cause}"
    if first_cause is None:
        raise FormatError("it is empty")
    if not reading.spans:
        raise FormatError(f"{first_cause}; it has no OTLP/JSON spans, nor those of Jaeger's JSON")
    return reading
