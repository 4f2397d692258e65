"""`runspan.testing.Capture`, with look-ups for assertions."""

import json

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from runspan import Privacy
from runspan.testing import Capture

EVERYTHING = Privacy(content=True, tool_content=True)


class Traced(Capture):
    def __init__(self, **arguments):
        self.faults = []
        super().__init__(**{"on_error": self.faults.append, **arguments})

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def span(self, name):
        (found,) = self.named(name)
        return found

    def attributes(self, name):
        return dict(self.span(name).attributes)

    def json(self, name, key):
        return json.loads(self.attributes(name)[key], parse_constant=_refuse)

    def notes(self, name, event):
        return [dict(found.attributes) for found in self.span(name).events if found.name == event]

    def payloads(self, kind):
        return [envelope.event.payload for envelope in self.envelopes if envelope.kind == kind]

    def total(self, key):
        return sum(span.attributes.get(key, 0) for span in self.spans)

    def reported(self):
        """The faults so far. A test that causes one and never looks at it fails."""
        messages, self.faults[:] = [str(fault) for fault in self.faults], []
        return messages

    def otlp(self):
        return encode_spans(self.spans).SerializeToString()

    def everywhere(self):
        """All that has left: spans, envelopes and fault reports."""
        return f"{self.otlp().decode(errors='replace')}{self.envelopes!r}{self.faults!r}"


def _refuse(constant):
    raise ValueError(f"{constant} is not JSON")


def is_error(span):
    return not span.status.is_ok


def outcome(span):
    return span.attributes["runspan.outcome"]


def shape(spans):
    """Spans as plain data that two runs can be compared by, ids and times included."""
    return sorted(
        (
            span.context.trace_id,
            span.context.span_id,
            span.parent.span_id if span.parent else 0,
            span.name,
            span.kind.name,
            span.start_time,
            span.end_time,
            span.status.status_code.name,
            span.status.description or "",
            sorted(span.attributes.items()),
            [(event.name, event.timestamp, dict(event.attributes)) for event in span.events],
        )
        for span in spans
    )
