"""What holds on all three frameworks."""

import asyncio
import contextlib
import gc
import json

import pytest
from opentelemetry import trace
from support.frameworks import FRAMEWORKS
from support.receivers import Reply
from support.traced import is_error, outcome

import runspan
from runspan import evaluators
from runspan._read.traces import tree

KEY = "sk-proj-" + "Zq7Xk2Vw9Jm4" * 4


async def weather(city: str) -> str:
    """Tells the weather."""
    runspan.current_scope().telemetry.operation("cache.read").start().end()
    return f"sunny in {city}"


def fetch(what: str) -> str:
    """Fetches a document."""
    if what == "error":
        raise ValueError("no customer MARK")
    return json.dumps({"env": [KEY]}) if what == "config" else "x" * 5_000_000


async def refund() -> str:
    """Refunds."""
    return "refunded"


@pytest.fixture(params=FRAMEWORKS)
def name(request):
    return request.param


@pytest.fixture
def agent(name, model):
    return FRAMEWORKS[name](weather, fetch, refund)


@pytest.fixture(params=[[], ["openai"]], ids=["alone", "with its client"])
def on(request, name, agent, tel):
    return tel.instrument(name, *request.param)


def skeleton(cap):
    """The tree of dispatch, chat, tool and operation spans."""
    lines, kept = [], []
    for branch in tree.grow(cap.spans):
        kept = [depth for depth in kept if depth < branch.depth]
        attributes = branch.span.attributes
        if attributes["runspan.scope"] in ("dispatch", "chat", "tool", "operation"):
            lines.append("  " * len(kept) + branch.span.name.removesuffix("-2026"))
            kept.append(branch.depth)
    return lines


def settled(cap):
    kinds = [envelope.kind.rpartition(".")[2] for envelope in cap.envelopes]
    return kinds.count("started") == kinds.count("ended") > 0


def test_same_run_gives_the_same_tree_ids_and_tokens(cap, agent, model, on):
    model.script.append([("c1", "weather", {"city": "Oslo"}), ("c2", "weather", {"city": "Lima"})])
    assert asyncio.run(agent.run()) == "All done"
    tool = ["  execute_tool weather", "    cache.read"]
    assert skeleton(cap) == ["invoke_agent helper", "  chat m", *tool, *tool, "  chat m"]
    (run,) = evaluators.runs(cap.spans)
    calls = {call.call_id: call.result for call in run.tool_calls}
    assert calls == {"c1": "sunny in Oslo", "c2": "sunny in Lima"}
    keys = ("input_tokens", "output_tokens", "cache_read.input_tokens", "reasoning.output_tokens")
    assert [cap.total(f"gen_ai.usage.{key}") for key in keys] == [200, 20, 120, 8]
    assert "Help" in cap.attributes("invoke_agent helper")["gen_ai.input.messages"]
    assert "All done" in cap.attributes("invoke_agent helper")["gen_ai.output.messages"]
    assert evaluators.check(cap.spans) == []


def test_exception_text_stays_in_with_content_off(traced, name, agent, model):
    (cap := traced()).telemetry.instrument(name, "openai")
    model.script.append([("c1", "fetch", {"what": "error"})])
    with contextlib.suppress(ValueError):
        asyncio.run(agent.run())
    assert is_error(cap.span("execute_tool fetch"))
    assert "MARK" not in cap.everywhere()


def test_key_is_redacted_and_a_big_result_is_left_out(cap, agent, model, on):
    model.script.append([("c1", "fetch", {"what": "config"}), ("c2", "fetch", {"what": "big"})])
    asyncio.run(agent.run())
    assert "REDACTED" in cap.everywhere()
    assert KEY not in cap.everywhere()
    assert len(cap.otlp()) < 200_000


@pytest.mark.parametrize("approved", [True, False])
def test_pause_is_no_error_and_resumes_in_the_same_trace(cap, name, agent, model, on, approved):
    model.script.append([("c1", "refund", {})])

    async def main():
        decide = await agent.run()
        assert outcome(cap.spans[-1]) == "paused"
        return await decide(approved)

    assert asyncio.run(main()) == "All done"
    assert settled(cap)
    assert not any(map(is_error, cap.spans))
    assert len({span.context.trace_id for span in cap.spans}) == 1
    # A LangGraph tool gets the answer as a value, and decides for itself.
    last = "done" if approved or name == "langgraph" else "rejected"
    assert [outcome(span) for span in cap.named("execute_tool refund")] == ["paused", last]


@pytest.mark.parametrize("whole", [True, False])
def test_stream_ends_its_spans_and_leaves_no_context_behind(cap, tel, agent, model, on, whole):
    model.script.append("word " * 200)

    async def main():
        await agent.stream(whole)
        while not settled(cap):
            gc.collect()
            await asyncio.sleep(0.01)
        return runspan.current_scope(), trace.get_current_span().get_span_context().is_valid

    assert asyncio.run(main()) == (None, False)
    assert skeleton(cap) == ["invoke_agent helper", "  chat m"]
    assert outcome(cap.span("invoke_agent helper")) == ("done" if whole else "cancelled")
    assert not any(map(is_error, cap.spans))
    assert cap.total("gen_ai.usage.input_tokens") in ([100] if whole else [0, 100])


def test_run_nests_under_a_scope_and_can_be_scored_by_its_ref(cap, tel, name, agent):
    refs = []
    tel.instrument(name, on_run_end=refs.append)
    with tel.task("outer", session="s"):
        asyncio.run(agent.run())
    (ref,) = refs
    tel.score("n", 1, target=str(ref))
    first, second, *_, last = cap.tree().splitlines()
    assert (first, second[:9], last) == ("task outer", "  invoke_", "    runspan.evaluation")


def test_instrumenting_twice_changes_nothing_and_uninstrument_restores(cap, tel, name, agent):
    tel.instrument(name)
    handle = tel.instrument(name)

    async def main():
        await agent.run()
        handle.uninstrument()
        await agent.run()

    asyncio.run(main())
    assert skeleton(cap) == ["invoke_agent helper", "  chat m"]


def test_failed_model_call_is_an_error_that_reaches_the_caller(cap, agent, model, on):
    model.http.replies.append(Reply(400, b'{"error": {"message": "no"}}'))
    with pytest.raises(Exception, match="400"):
        asyncio.run(agent.run())
    (chat,) = [span for span in cap.spans if span.name.startswith("chat")]
    assert is_error(chat)
    assert is_error(cap.spans[-1])
