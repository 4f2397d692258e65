"""Content that another tracer writes with no prefix, or in a message that has a tool's role."""

import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from runspan import Privacy, export

SAID = "behind the blue gate"


def guarded(attributes, privacy=None):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(export.guard(exporter, privacy=privacy)))
    provider.get_tracer("other").start_span("a span", attributes=attributes).end()
    return exporter.get_finished_spans()[0].to_json()


@pytest.mark.parametrize("name", ["input", "output", "raw_input", "response", "instructions"])
def test_bare_name_is_content_only_on_a_span_about_models(name):
    assert SAID not in guarded({"gen_ai.system": "openai", name: SAID})
    assert SAID in guarded({"http.route": "/ask", name: SAID})


def messages(role):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": SAID}]}])


TOOL_VALUES = {
    "Logfire": {
        "gen_ai.system": "openai",
        "logfire.msg_template": "Function: {name}",
        "output": SAID,
    },
    "OpenLIT": {"gen_ai.input.messages": messages("tool")},
    "smolagents": {
        "llm.input_messages.3.message.role": "tool-response",
        "llm.input_messages.3.message.contents.0.message_content.text": SAID,
    },
}


@pytest.mark.parametrize("tracer", TOOL_VALUES)
def test_tool_s_value_needs_its_own_switch(tracer):
    assert SAID not in guarded(TOOL_VALUES[tracer], Privacy(content=True))
    assert SAID in guarded(TOOL_VALUES[tracer], Privacy(content=True, tool_content=True))


@pytest.mark.parametrize("role", ["tool", "function", "ipython"])
def test_text_in_a_tool_s_message_is_tool_content_on_our_own_chat(traced, role):
    cap = traced(privacy=Privacy(content=True))
    cap.telemetry.chat("m", input=json.loads(messages(role))).start().end()
    assert cap.json("chat m", "gen_ai.input.messages")[0]["role"] == "tool"
    assert SAID not in cap.everywhere()


@pytest.mark.parametrize(
    "name", ["error", "gen_ai.framework.error.message", "langfuse.observation.status_message"]
)
def test_tool_s_error_is_tool_content_under_any_name(name):
    attributes = {"gen_ai.operation.name": "execute_tool", name: SAID}
    assert SAID not in guarded(attributes, Privacy(content=True))
    assert SAID in guarded(attributes, Privacy(failed_tool_content=True))


def test_error_that_is_only_a_flag_stays():
    assert '"error": true' in guarded({"gen_ai.operation.name": "chat", "error": True})
