"""Made-up secrets, and ways to see all that has left."""

import base64
import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import runspan
from runspan import Privacy

ARGUMENTS, RESULT = "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"
CONTENT_ONLY = Privacy(content=True, tool_content=False)


def made_up(length, alphabet="Vq8tLm2Xr7wK"):
    return (alphabet * 20)[:length]


PW, HEX = made_up(12), "5e0c7a91d3b8"
BASIC = base64.b64encode(f"ann:{PW}".encode()).decode()


def table(names, rows):
    return pytest.mark.parametrize(names, rows.values(), ids=list(rows))


def everything(spans, name=""):
    return "\n".join(span.to_json() for span in spans() if span.name.startswith(name))


def has_a_secret(value):
    return any(part.lower() in json.dumps(value).lower() for part in (PW, HEX, BASIC[:-2]))


def guarded(privacy, attributes, event=None):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(
        SimpleSpanProcessor(runspan.export.guard(exporter, privacy=privacy))
    )
    with provider.get_tracer("another library").start_as_current_span(
        "step", attributes=attributes
    ) as span:
        if event:
            span.add_event(*event)
    return everything(exporter.get_finished_spans)


INFERENCE, LLMETRY = {"openinference.span.kind": "LLM"}, {"traceloop.span.kind": "task"}
