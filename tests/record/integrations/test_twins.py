"""Another tracer makes a span of the same call, which is neither above ours nor beneath it."""

import time

import pytest
from opentelemetry import trace

from runspan import Usage, evaluators

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "lookup"}


def counts(tokens):
    return {"gen_ai.usage.input_tokens": tokens, "gen_ai.usage.output_tokens": 10}


def around_ours(tel, tracer, tokens):
    theirs = tracer.start_span("theirs", attributes=CHAT)
    tel.chat("m").start().end(usage=Usage(100, 10))
    theirs.set_attributes(counts(tokens))
    theirs.end()


def ending_before_ours(tel, tracer, tokens):
    theirs, ours = tracer.start_span("theirs", attributes=CHAT), tel.chat("m").start()
    theirs.set_attributes(counts(tokens))
    theirs.end()
    ours.end(usage=Usage(100, 10))


def made_afterwards(tel, tracer, tokens):
    began = time.time_ns()
    tel.chat("m").start().end(usage=Usage(100, 10))
    tracer.start_span("theirs", attributes=CHAT | counts(tokens), start_time=began).end()


def figures(cap):
    """The input tokens of the live total and of the saved run."""
    (run,) = evaluators.runs(cap.spans)
    return cap.attributes("invoke_agent helper")["runspan.usage.input_tokens"], run.usage.input


@pytest.fixture
def tracer(tel):
    return tel.tracer_provider.get_tracer("another")


@pytest.mark.parametrize(("tokens", "total"), [(100, 100), (70, 170)], ids=["same", "another"])
@pytest.mark.parametrize("order", [around_ours, ending_before_ours, made_afterwards])
def test_call_at_the_same_time_counts_once_if_it_has_the_same_tokens(
    cap, tel, tracer, order, tokens, total
):
    with tel.dispatch("helper"):
        order(tel, tracer, tokens)
    assert figures(cap) == (total, total)


def test_later_call_with_the_same_tokens_is_another_call(cap, tel, tracer):
    with tel.dispatch("helper"):
        tel.chat("m").start().end(usage=Usage(100, 10))
        tracer.start_span("theirs", attributes=CHAT | counts(100)).end()
    assert figures(cap) == (200, 200)


def test_tool_call_is_listed_once(cap, tel, tracer):
    with tel.dispatch("helper"):
        theirs = tracer.start_span("theirs", attributes=TOOL)
        tel.tool("lookup").start().end()
        theirs.end()
    (run,) = evaluators.runs(cap.spans)
    assert [call.name for call in run.tool_calls] == ["lookup"]


def test_total_is_not_added_to_calls_that_another_tracer_has_taken_into_its_tree(cap, tel, tracer):
    """A tracer of callbacks makes its own span current, under a parent that it remembers."""
    with tracer.start_as_current_span("graph") as graph, tel.dispatch("helper"):
        above = trace.set_span_in_context(graph)
        with tracer.start_as_current_span("theirs", above, attributes=CHAT | counts(100)):
            tel.chat("m").start().end(usage=Usage(100, 10))
    assert figures(cap) == (100, 100)
