"""Estimates, against what genai-prices gives for the same call."""

from datetime import datetime, timezone

import pytest

from runspan import Usage, events

genai_prices = pytest.importorskip("genai_prices")
COST, SOURCE = "runspan.usage.cost", "runspan.usage.cost_source"
COMPLETE = "runspan.usage.cost_complete"  # False, or else absent.
SONNET = "claude-sonnet-4-5"


def price(model, provider_id, when=None, **counts):
    usage = genai_prices.Usage(**{f"{name}_tokens": count for name, count in counts.items()})
    found = genai_prices.calc_price(
        usage, model, provider_id=provider_id, genai_request_timestamp=when
    )
    assert found.total_price > 0
    return float(found.total_price)


def call(tel, model, provider, **counts):
    tel.chat(model, provider=provider).start().end(usage=Usage(**counts))


def by_name(spans):
    return {span.name: span.attributes for span in spans()}


def estimate_of(span):
    assert span.attributes[SOURCE] == "estimated"
    return pytest.approx(span.attributes[COST])


def test_one_hour_cache_writes_cost_more_than_five_minute_ones(recorded):
    counts = {"input": 12_000, "output": 300, "cache_read": 1_000, "cache_write": 10_000}
    tel, spans = recorded(prices=True)
    call(tel, SONNET, "anthropic", **counts)
    call(tel, SONNET, "anthropic", **counts, cache_write_1h=6_000)
    short, mixed = spans()
    assert estimate_of(short) == price(SONNET, "anthropic", **counts)
    assert estimate_of(mixed) == price(SONNET, "anthropic", **counts, cache_write_1h=6_000)
    assert mixed.attributes[COST] > short.attributes[COST]
    assert mixed.attributes["gen_ai.usage.cache_write.input_tokens"] == 10_000


def test_the_model_that_answered_sets_the_price(recorded):
    tel, spans = recorded(prices=True)
    with tel.chat("my-deployment", provider="azure.ai.openai") as chat:
        chat.record(response_model="gpt-5-mini", usage=Usage(input=900, output=40))
    assert estimate_of(spans()[0]) == price("gpt-5-mini", "azure", input=900, output=40)


def test_an_old_call_has_the_price_of_its_day(recorded):
    model, counts = "claude-sonnet-4-6", {"input": 300_000, "output": 100}
    day = datetime(2026, 3, 1, tzinfo=timezone.utc)
    then = price(model, "anthropic", day, **counts)
    assert then != price(model, "anthropic", **counts), "choose a model whose price has changed"
    time_ns = int(day.timestamp()) * 10**9
    tel, spans = recorded(prices=True)
    tel.emit(events.Started("m", events.Chat(model, "anthropic"), time_ns=time_ns))
    tel.emit(events.Ended("m", events.Result(usage=Usage(**counts)), time_ns=time_ns + 10**9))
    assert estimate_of(spans()[0]) == then


def test_counts_that_cannot_be_priced_keep_their_span_and_their_tokens(recorded):
    tel, spans = recorded(prices=True, on_error=lambda error: None)
    with tel.dispatch("helper"):
        call(tel, SONNET, "anthropic", input=10, output=40, cache_read=9_000)
    chat, agent = (span.attributes for span in spans())
    assert chat["gen_ai.usage.output_tokens"] == agent["runspan.usage.output_tokens"] == 40
    assert COST in chat or agent[COMPLETE] is False


def test_totals_roll_up_once(recorded):
    inner = price("gpt-5", "openai", input=900, output=40)
    outer = price(SONNET, "anthropic", input=5_000, output=200, cache_read=4_000)
    tel, spans = recorded(prices=True)
    with tel.workflow("job"), tel.task("step"), tel.attempt():  # noqa: SIM117
        with tel.dispatch("lead", model=SONNET, provider="anthropic") as lead, tel.turn():
            call(tel, SONNET, "anthropic", input=5_000, output=200, cache_read=4_000)
            with tel.tool("delegate"), tel.dispatch("helper"):
                call(tel, "gpt-5", "openai", input=900, output=40)
                call(tel, "gpt-5-mini", "openai", input=100, output=10, cost=0.25)
            lead.record(usage=Usage(input=6_000, output=250))  # A framework restates the sum.
    seen = by_name(spans)
    assert seen["invoke_agent helper"][COST] == pytest.approx(inner + 0.25)
    for name in ("invoke_agent lead", "attempt", "task step", "invoke_workflow job"):
        assert seen[name][COST] == pytest.approx(outer + inner + 0.25)
        assert COMPLETE not in seen[name]
