import json

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.scripted import support_run
from support.traced import EVERYTHING, shape

from runspan import Privacy, export

KEY = "sk-proj-" + "Zq7Xk2Vw9Jm4" * 4
SAID, DID = f"SAID {KEY}", json.dumps({"q": f"DID {KEY}"})
TOOL, CHAT = {"gen_ai.operation.name": "execute_tool"}, {"gen_ai.operation.name": "chat"}
MESSAGES = [
    {"role": "user", "parts": [{"type": "text", "content": SAID}]},
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "1", "response": DID}]},
]
# Each library's spans, as attributes and events.
LIBRARIES = {
    "conventions": [
        ({**CHAT, "gen_ai.input.messages": json.dumps(MESSAGES)}, {}),
        ({**TOOL, "gen_ai.tool.call.arguments": DID}, {}),
    ],
    "strands": [
        (CHAT, {"gen_ai.user.message": {"content": json.dumps([{"text": SAID}])}}),
        (TOOL, {"gen_ai.tool.message": {"content": DID}, "gen_ai.choice": {"message": DID}}),
    ],
    "adk": [
        ({"gen_ai.system": "gcp.vertex.agent", "gcp.vertex.agent.llm_request": SAID}, {}),
        ({**TOOL, "gcp.vertex.agent.tool_call_args": DID}, {}),
    ],
    "openinference": [
        ({"openinference.span.kind": "LLM", "llm.input_messages.0.message.content": SAID}, {}),
        ({"openinference.span.kind": "TOOL", "input.value": DID, "output.value": DID}, {}),
    ],
    "openllmetry": [
        ({"gen_ai.system": "openai", "gen_ai.prompt.0.content": SAID}, {}),
        ({"traceloop.span.kind": "tool", "traceloop.entity.input": DID}, {}),
    ],
}


def through(spans, **options):
    memory, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(export.guard(memory, **options)))
    for attributes, events in spans:
        with provider.get_tracer("other").start_as_current_span("s", attributes=attributes) as span:
            for event in events.items():
                span.add_event(*event)
    return memory.get_finished_spans()


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("content", [False, True])
@pytest.mark.parametrize("tool_content", [False, True])
def test_other_libraries_spans_obey_the_policy(library, content, tool_content):
    spans = through(LIBRARIES[library], privacy=Privacy(content, tool_content))
    wire = encode_spans(spans).SerializeToString().decode(errors="replace")
    is_said = content and (tool_content or library != "adk")  # It writes its request as a dump.
    assert ("SAID" in wire, "DID" in wire, KEY in wire) == (is_said, tool_content, False)


def test_own_spans_pass_unchanged(cap, tel):
    support_run(tel)
    export.guard(memory := InMemorySpanExporter(), privacy=EVERYTHING).export(cap.spans)
    assert shape(memory.get_finished_spans()) == shape(cap.spans)


def test_limits_are_in_bytes_and_a_value_is_never_cut():
    (span,) = through([({"a": "東" * 683, "b": "x" * 683}, {})], limits="tempo")
    assert dict(span.attributes) == {"a.omitted_chars": 683, "b": "x" * 683}


def test_exporter_that_raises_is_a_counted_loss(cap, tel):
    faults, memory = [], InMemorySpanExporter()
    memory.export = lambda spans: 1 / 0
    support_run(tel)
    guard = export.guard(memory, on_error=faults.append)
    assert guard.export(cap.spans).name == "FAILURE"
    guard.shutdown()
    assert str(faults[0]).startswith("9 spans did not reach")
