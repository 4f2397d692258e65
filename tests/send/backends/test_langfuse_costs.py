"""What Langfuse's server makes of tokens, prices and prompts, by the rules in its source."""

import json

import pytest
from support.services import scored_run, scores_at, spans_at

import runspan
from runspan import Usage
from runspan.events import Chat, Ended, Result, Started

CONTENT = runspan.Privacy(content=True)


def chat_at_langfuse(service, model="m", result=None, **given):
    with runspan.connect("langfuse", privacy=CONTENT) as tel:
        tel.chat(model, input="Where is A-1?", **given).start().end(
            output="On its way.", **(result or {})
        )
    return spans_at(service)[f"chat {model}"]


def test_langfuse_counts_the_tokens_and_cost_that_only_an_agent_knows(langfuse):
    service = langfuse()
    with runspan.connect("langfuse") as tel, tel.dispatch("codex") as agent:
        agent.record(usage=Usage(input=100, output=10, cost=0.5))
    read = [
        span
        for span in spans_at(service).values()
        if span.get("gen_ai.operation.name") not in ("invoke_agent", "agent_step")
    ]

    def total(kind, key):
        details = (span.get(f"langfuse.observation.{kind}_details", "{}") for span in read)
        return sum(json.loads(each).get(key, 0) for each in details)

    assert (total("usage", "input"), total("cost", "total")) == (100, 0.5)


def test_langfuse_shows_the_messages_of_a_chat_with_a_named_prompt(langfuse):
    chat = chat_at_langfuse(langfuse(), prompt_name="support", prompt_version="3")
    if any(key.startswith("gen_ai.prompt") for key in chat):  # These outrank the messages there.
        assert "Where is A-1?" in chat.get("langfuse.observation.input", "")
        assert "On its way." in chat.get("langfuse.observation.output", "")


def test_langfuse_links_a_chat_to_its_prompt(langfuse):
    chat = chat_at_langfuse(langfuse(), prompt_name="support", prompt_version="3")
    link = [chat.get(f"langfuse.observation.prompt.{part}") for part in ("name", "version")]
    assert link == ["support", 3]


@pytest.mark.parametrize(
    ("usage", "dollars"),
    [
        (Usage(input=1000, output=9000, reasoning=8000), 0.23),
        (Usage(input=9000, output=0, cache_write=9000, cache_write_1h=9000), 0.09),
    ],
    ids=["thinking", "one-hour cache"],
)
def test_langfuse_comes_to_the_true_cost_of_a_claude_call(langfuse, usage, dollars):
    """It multiplies each count by the price of the same name, and a name with no price is free."""
    per_million = {"input": 5, "output": 25, "input_cache_creation": 6.25}
    per_million |= {"input_cache_creation_5m": 6.25, "input_cache_creation_1h": 10}
    chat = chat_at_langfuse(langfuse(), "claude-opus-4-8", {"usage": usage}, provider="anthropic")
    counts = json.loads(chat["langfuse.observation.usage_details"])
    worked_out = sum(count * per_million.get(name, 0) for name, count in counts.items()) / 1e6
    stated = json.loads(chat.get("langfuse.observation.cost_details", "{}"))
    assert stated.get("total", worked_out) == pytest.approx(dollars)


def test_langfuse_score_is_in_the_environment_of_its_span(langfuse, monkeypatch):
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name=production")
    service = langfuse()
    with runspan.connect("langfuse") as tel:
        scored_run(tel)
    assert [score.get("environment") for score in scores_at(service)] == ["production"]


def test_langfuse_is_told_when_the_first_chunk_came(langfuse):
    service = langfuse()
    with runspan.connect("langfuse") as tel:
        tel.emit(Started("c", Chat(model="m"), time_ns=1_800_000_000 * 10**9))
        tel.emit(Ended("c", Result(time_to_first_chunk=1.5), time_ns=1_800_000_002 * 10**9))
    said = spans_at(service)["chat m"]["langfuse.observation.completion_start_time"]
    assert json.loads(said) == "2027-01-15T08:00:01.500000+00:00"
