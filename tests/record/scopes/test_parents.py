import asyncio
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ParentBased, TraceIdRatioBased
from support.needs import python

from runspan import Telemetry
from runspan.events import Coverage


def test_parallel_tools_are_siblings(cap, tel):
    async def call(name):
        async with tel.tool(name):
            await asyncio.sleep(0)

    async def main():
        with tel.dispatch("a"):
            await asyncio.gather(*map(call, "xyz"))

    asyncio.run(main())
    assert cap.tree() == "invoke_agent a\n  execute_tool x\n  execute_tool y\n  execute_tool z"


def test_overlapping_tools_keep_their_own_end_result_and_coverage(cap, tel):
    with tel.dispatch("agent"):
        a, b = tel.tool("a", call_id="1").start(), tel.tool("b", call_id="2").start()
        tel.note(Coverage(checked=1, call_id="1"))
        a.end(output="from a")
        b.note(Coverage(checked=2))
        b.end(output="from b")
    assert cap.tree() == "invoke_agent agent\n  execute_tool a\n  execute_tool b"
    assert cap.span("execute_tool a").end_time < cap.span("execute_tool b").end_time
    for checked, name in enumerate("ab", 1):
        span = f"execute_tool {name}"
        assert cap.json(span, "gen_ai.tool.call.result") == {"result": f"from {name}"}
        assert [n["runspan.coverage.checked"] for n in cap.notes(span, "runspan.coverage")] == [
            checked
        ]


def test_threads_follow_a_copied_context_or_a_named_parent(cap, tel):
    with tel.dispatch("a") as agent, ThreadPoolExecutor() as pool:
        pool.submit(copy_context().run, tel.tool("copied")(lambda: None)).result()
        pool.submit(tel.tool("named", parent=agent)(lambda: None)).result()
    assert cap.tree() == "invoke_agent a\n  execute_tool copied\n  execute_tool named"


def test_concurrent_runs_do_not_mix(cap, tel):
    async def main():
        ready = asyncio.Event()

        async def first():
            with tel.dispatch("a", session="A", principal="ann"):
                await ready.wait()
                tel.tool("t").start().end()

        async def second():
            with tel.dispatch("b", session="B", principal="bo"):
                ready.set()

        await asyncio.gather(first(), second())

    asyncio.run(main())
    assert cap.tree() == "invoke_agent a\n  execute_tool t\ninvoke_agent b"
    session = "gen_ai.conversation.id"
    assert cap.attributes("execute_tool t")[session] == cap.attributes("invoke_agent a")[session]
    assert {e.principal for e in cap.envelopes if e.scope == "tool"} == {"ann"}


def test_runs_nest_with_other_libraries_spans(cap, tel):
    other = cap.provider.get_tracer("other")
    with (
        other.start_as_current_span("GET /"),
        tel.tool("t"),
        other.start_as_current_span("SELECT"),
        tel.operation("cache.read"),
    ):
        pass
    assert cap.tree() == "GET /\n  execute_tool t\n    SELECT\n      cache.read"
    assert len({envelope.run_id for envelope in cap.envelopes}) == 1


def test_injected_provider_gets_every_span_and_the_global_one_none():
    done = python(
        code="""
        from opentelemetry import trace
        from runspan import Telemetry, testing
        with testing.capture() as ours, testing.capture() as everyones:
            late = Telemetry()
            trace.set_tracer_provider(everyones.provider)
            with ours.telemetry.dispatch("a"), ours.telemetry.tool("t"):
                pass
            print(len(ours.spans), len(everyones.spans))
            late.tool("t").start().end()
            print(len(everyones.spans))
        """
    )
    assert (done.stdout, done.stderr) == ("2 0\n1\n", "")


@pytest.mark.parametrize(
    ("sampler", "rate"),
    [(ParentBased(TraceIdRatioBased(0.5)), 1), (TraceIdRatioBased(0.5), 1), (None, 0.5)],
)
def test_a_run_is_sampled_whole_for_spans_and_sinks_alike(sampler, rate):
    provider, exporter, envelopes = TracerProvider(sampler), InMemorySpanExporter(), []
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    with Telemetry(provider, sinks=[envelopes.append], sample_rate=rate) as tel:
        for _ in range(200):
            with tel.workflow("w"), tel.dispatch("a"), tel.tool("t"):
                pass
    spans = exporter.get_finished_spans()
    sizes = Counter(f"{span.context.trace_id:032x}" for span in spans)
    assert set(sizes.values()) == {3}
    assert 40 < len(sizes) < 160
    assert {span.name for span in spans if span.parent is None} == {"invoke_workflow w"}
    assert Counter(envelope.trace_id for envelope in envelopes) == dict.fromkeys(sizes, 6)


def test_sampler_sees_the_attributes_that_name_the_work():
    seen = []

    class Watching(TraceIdRatioBased):
        def should_sample(self, context, trace_id, name, kind, attributes, *rest):
            seen.append(dict(attributes))
            return super().should_sample(context, trace_id, name, kind, attributes, *rest)

    Telemetry(TracerProvider(Watching(1))).chat("m", provider="p", tenant="acme").start().end()
    assert seen[0].items() >= {
        ("gen_ai.operation.name", "chat"),
        ("gen_ai.request.model", "m"),
        ("gen_ai.provider.name", "p"),
        ("runspan.tenant.id", "acme"),
    }


@pytest.mark.parametrize("carry", [lambda ref: ref, str, lambda ref: ref.headers()])
def test_paused_run_resumes_in_one_trace_on_a_provider_wired_twice(cap, tel, carry):
    with tel.workflow("first", session="s") as first:
        first.record(outcome="paused")
    again = Telemetry(cap.provider)
    with again.workflow("second", parent=carry(first.ref)), again.tool("t"):
        pass
    assert cap.tree().splitlines() == [
        "invoke_workflow first [paused]",
        "  invoke_workflow second",
        "    execute_tool t",
    ]
    assert {span.instrumentation_scope.name for span in cap.spans} == {"runspan"}
    assert len({span.attributes["gen_ai.conversation.id"] for span in cap.spans}) == 1
    assert cap.attributes("invoke_workflow second")["runspan.run.id"] == first.ref.run_id


def test_plain_w3c_headers_are_a_parent(cap, tel):
    tel.task("t", parent={"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}).start().end()
    span = cap.span("task t")
    assert (f"{span.context.trace_id:x}", f"{span.parent.span_id:x}") == ("ab" * 16, "cd" * 8)


def test_bad_parent_is_reported_and_starts_a_trace(cap, tel):
    with tel.workflow("w"):
        tel.task("t", parent="not a token").start().end()
    assert cap.span("task t").parent is None
    assert "parent= is ignored" in cap.reported()[0]


def test_runspan_draws_nothing_from_the_applications_random_numbers():
    state = random.getstate()
    Telemetry(sinks=[lambda envelope: None], sample_rate=0.5).tool("t").start().end()
    assert random.getstate() == state
