from hypothesis import given
from hypothesis import strategies as st
from support.traced import Traced

from runspan import Usage
from runspan.events import Fallback, UsageReport

INPUT, OUTPUT = "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"


def test_tokens_are_summed_once_and_totals_have_another_name(cap, tel):
    with tel.dispatch("a"):
        for count in (100, 50):
            tel.chat("m").start().end(usage=Usage(input=count))
    assert cap.total(INPUT) == 150
    assert cap.attributes("invoke_agent a")["runspan.usage.input_tokens"] == 150
    assert "runspan.usage.output_tokens" not in cap.attributes("invoke_agent a")


def test_cache_counts_are_parts_of_input(cap, tel):
    with tel.dispatch("a"):
        tel.chat("m").start().end(usage=Usage(input=1000, cache_read=900, cache_write=90))
    assert cap.attributes("chat m")["gen_ai.usage.cache_read.input_tokens"] == 900
    assert cap.attributes("invoke_agent a")["runspan.usage.input_tokens"] == 1000
    assert cap.total(INPUT) == 1000


def test_running_totals_do_not_add_up(cap, tel):
    with tel.dispatch("a"), tel.chat("m") as chat:
        for count in (1, 8, 20):
            chat.record(usage=Usage(output=count))
    assert cap.total(OUTPUT) == cap.total("runspan.usage.output_tokens") == 20


def test_pieces_and_their_summary_count_once(cap, tel):
    with tel.dispatch("whole"):
        tel.note(UsageReport(output=3))
        tel.note(UsageReport(output=4))
        tel.note(UsageReport(input=1, output=7, cumulative=True))
    with tel.dispatch("partial"):
        tel.note(UsageReport(output=3))
    assert cap.attributes("invoke_agent whole")[OUTPUT] == 7
    assert "runspan.usage.complete" not in cap.attributes("invoke_agent whole")
    assert cap.attributes("invoke_agent partial")["runspan.usage.complete"] is False


def test_total_after_a_fallback_includes_both_agents(cap, tel):
    with tel.dispatch("a"):
        tel.note(UsageReport(input=10, model="first", cumulative=True))
        tel.note(Fallback(subject="agent", source="first", target="second", reason="quota"))
        tel.note(UsageReport(input=5, model="second", cumulative=True))
    assert len(cap.notes("invoke_agent a", "runspan.fallback")) == 1
    assert cap.attributes("invoke_agent a")["runspan.usage.input_tokens"] == 15


def test_reported_total_is_kept_when_larger_than_the_calls(cap, tel):
    with tel.dispatch("a") as agent:
        tel.chat("m").start().end(usage=Usage(input=10, output=9))
        agent.record(usage=Usage(input=25, output=2, cost=0.5))
    found = cap.attributes("invoke_agent a")
    assert [found[f"runspan.usage.{k}"] for k in ("input_tokens", "output_tokens", "cost")] == [
        25,
        9,
        0.5,
    ]
    assert cap.total(INPUT) == 25


scopes = st.tuples(st.sampled_from(["task", "dispatch", "chat", "tool"]), st.integers(0, 9))
trees = st.recursive(
    st.tuples(scopes, st.just([])), lambda tree: st.tuples(scopes, st.lists(tree, max_size=3))
)


@given(trees)
def test_no_span_with_tokens_is_beneath_another(tree):
    cap = Traced()

    def play(node):
        (kind, own), children = node
        with getattr(cap.telemetry, kind)("x") as scope:
            below = sum(map(play, children))
            scope.record(usage=Usage(input=own) if own else None)
        return max(own, below)

    with cap.telemetry, cap.telemetry.workflow("root"):
        total = play(tree)
    assert cap.attributes("invoke_workflow root").get("runspan.usage.input_tokens", 0) == total
    assert cap.total(INPUT) <= total
    by_id = {span.context.span_id: span for span in cap.spans}
    for span in [span for span in cap.spans if INPUT in span.attributes]:
        while span.parent:
            span = by_id[span.parent.span_id]
            assert INPUT not in span.attributes
