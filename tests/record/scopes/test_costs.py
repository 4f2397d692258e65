"""Estimates against Anthropic's list prices for Claude Sonnet 4.5, in dollars a million tokens."""

import pytest

from runspan import Usage

pytest.importorskip("genai_prices")

INPUT, OUTPUT, CACHE_READ, WRITE_5M, WRITE_1H = 3, 15, 0.3, 3.75, 6
COST, SOURCE = "runspan.usage.cost", "runspan.usage.cost_source"


@pytest.fixture
def cap(traced):
    return traced(prices=True)


def call(tel, usage, model="claude-sonnet-4-5"):
    tel.chat(model, provider="anthropic").start().end(usage=usage)


def test_each_part_of_a_call_has_its_own_price(cap, tel):
    call(tel, Usage(10_000, 500, cache_read=6000, cache_write=3000, cache_write_1h=1000))
    parts = 1000 * INPUT + 6000 * CACHE_READ + 2000 * WRITE_5M + 1000 * WRITE_1H + 500 * OUTPUT
    (span,) = cap.spans
    assert span.attributes[COST] == pytest.approx(parts / 1e6)
    assert span.attributes[SOURCE] == "estimated"


def test_calls_are_priced_alone_so_their_sum_crosses_no_tier(cap, tel):
    with tel.dispatch("helper"):
        for _ in range(3):
            call(tel, Usage(100_000, 0))
    assert cap.attributes("invoke_agent helper")[COST] == pytest.approx(0.3 * INPUT)


def test_reported_cost_wins_and_an_unknown_model_makes_the_total_partial(cap, tel):
    with tel.dispatch("helper"):
        call(tel, Usage(100_000, 0, cost=0.01))
        call(tel, Usage(100, 10), model="made-in-house")
    assert COST not in cap.attributes("chat made-in-house")
    total = cap.attributes("invoke_agent helper")
    assert (total[COST], total[SOURCE]) == (0.01, "reported")
    assert total["runspan.usage.cost_complete"] is False


def test_nothing_is_priced_unless_asked(traced):
    plain = traced()
    call(plain.telemetry, Usage(100, 10))
    assert COST not in plain.spans[0].attributes
