"""Values as other tracers wrap them. The shapes are those that each wrote for a scripted run."""

import json

import pytest
from support.files import AGENT, ANSWER, CHAT, QUESTION, request, span

from runspan import evaluators

ORDER, SHIPPED = {"order": "A-1"}, "It has shipped."
MESSAGE = {"type": "tool", "content": SHIPPED, "tool_call_id": "call_1", "status": "success"}
PICKLED = {"lc": 1, "type": "constructor", "id": ["ToolMessage"], "kwargs": MESSAGE}


def openinference(given, returned):
    return {
        "openinference.span.kind": "TOOL",
        "tool.name": "lookup",
        "input.value": json.dumps(given),
        "output.value": json.dumps(returned),
    }


def openllmetry(given, returned, kind="tool"):
    return {
        "traceloop.span.kind": kind,
        "traceloop.entity.name": "lookup",
        "traceloop.entity.input": json.dumps(given),
        "traceloop.entity.output": json.dumps(returned),
    }


TOOLS = {
    "OpenInference on LangChain": openinference(ORDER, {"type": "tool", "data": MESSAGE}),
    "OpenInference on LlamaIndex": openinference(
        {"kwargs": ORDER}, {"tool_name": "lookup", "raw_output": SHIPPED, "is_error": False}
    ),
    "OpenLLMetry's decorator": openllmetry({"args": [], "kwargs": ORDER}, SHIPPED),
    "OpenLLMetry on LangChain": openllmetry(
        {"input_str": str(ORDER), "tags": [], "inputs": ORDER, "kwargs": {"color": "green"}},
        {"output": PICKLED, "kwargs": {"color": "green"}},
    ),
    "LangSmith": {
        "langsmith.span.kind": "tool",
        "gen_ai.tool.name": "lookup",
        "gen_ai.prompt": json.dumps(ORDER),
        "gen_ai.completion": json.dumps({"output": MESSAGE}),
    },
    "Logfire on OpenAI Agents": {
        "logfire.msg_template": "Function: {name}",
        "name": "lookup",
        "input": json.dumps(ORDER),
        "output": SHIPPED,
    },
}


@pytest.mark.parametrize("tracer", TOOLS)
def test_tool_has_the_values_that_it_was_given_and_returned(saved, tracer):
    (run,) = evaluators.runs(saved(request(span(1, None, "a span", TOOLS[tracer]))))
    (call,) = run.tool_calls
    assert (call.name, call.arguments, call.result) == ("lookup", ORDER, SHIPPED)


def test_result_that_only_resembles_a_wrapper_stays_whole(saved):
    result = {"output": {"type": "tool", "content": "a hammer"}}
    (run,) = evaluators.runs(saved(request(span(1, None, "t", openinference(ORDER, result)))))
    assert run.tool_calls[0].result == result


def test_decorated_function_s_one_argument_is_the_question(saved):
    words = openllmetry({"args": [QUESTION], "kwargs": {}}, ANSWER, kind="workflow")
    (run,) = evaluators.runs(saved(request(span(1, None, "ask", words))))
    assert (run.question, run.answer) == (QUESTION, ANSWER)


def test_workflow_s_state_gives_way_to_the_conversation_beneath(saved):
    state = {
        "input.value": json.dumps({"init_state": {"is_running": False}}),
        "output.value": "StopEvent(result=AgentOutput(response=...",
    }
    said = {
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": QUESTION,
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": ANSWER,
    }
    spans = [
        span(1, None, "FunctionAgent.run", AGENT | state),
        span(2, 1, "prepare", CHAT | {"input.value": '{"tools": []}'}),
        span(3, 1, "chat", CHAT | said),
    ]
    (run,) = evaluators.runs(saved(request(*spans)))
    assert (run.question, run.answer) == (QUESTION, ANSWER)
