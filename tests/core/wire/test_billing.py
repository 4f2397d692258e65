"""A call's cost is what its provider bills. The true figures are genai-prices's own."""

import json

import pytest
from support.imports import printed
from support.services import as_json

import runspan
from runspan import Usage
from runspan.events import Billing

COST, COMPLETE = "runspan.usage.cost", "runspan.usage.cost_complete"
HI = [{"role": "user", "content": "Hi"}]


def price(model, provider_id, context=None, uses=None, **counts):
    library = pytest.importorskip("genai_prices")
    usage = library.Usage(
        **{f"{name}_tokens": count for name, count in counts.items()}, **(uses or {})
    )
    found = library.calc_price(usage, model, provider_id=provider_id, price_context=context)
    return float(found.total_price)


@pytest.fixture
def call(serve, recorded):
    """`call(client, reply, model)` gives the attributes of one call through a real client."""
    pytest.importorskip("genai_prices")

    def make(name, reply, model, **request):
        library = pytest.importorskip(name.replace("_", "."))
        url = serve(lambda request: as_json(reply)).url
        _, spans = recorded(name, prices=True)
        if name == "openai":
            client = library.OpenAI(base_url=url, api_key="dummy")
            client.chat.completions.create(model=model, messages=HI, **request)
        elif name == "anthropic":
            client = library.Anthropic(base_url=url, api_key="dummy")
            client.messages.create(model=model, messages=HI, max_tokens=100, **request)
        else:
            client = library.Client(api_key="dummy", http_options={"base_url": url})
            client.models.generate_content(model=model, contents="Hi")
        (span,) = [span for span in spans() if "gen_ai.usage.input_tokens" in span.attributes]
        return span.attributes

    return make


def completion(model, usage=None, **more):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": "Ok"},
        "finish_reason": "stop",
    }
    usage = {"prompt_tokens": 1000, "completion_tokens": 500, **(usage or {})}
    return {"id": "r1", "model": model, "choices": [choice], "usage": usage, **more}


def message(model, **usage):
    return {
        "id": "r1",
        "type": "message",
        "role": "assistant",
        "model": model,
        "stop_reason": "end_turn",
        "content": [{"type": "text", "text": "Ok"}],
        "usage": {"input_tokens": 1000, "output_tokens": 500, **usage},
    }


SPOKEN = {
    "prompt_tokens_details": {"audio_tokens": 900},
    "completion_tokens_details": {"audio_tokens": 400},
}


def test_audio_tokens_have_their_own_price(call):
    found = call("openai", completion("gpt-audio", SPOKEN), "gpt-audio")
    counts = {"input": 1000, "output": 500, "input_audio": 900, "output_audio": 400}
    assert found[COST] == pytest.approx(price("gpt-audio", "openai", **counts))


@pytest.mark.parametrize("tier", ["priority", "flex"])
def test_openai_service_tier_has_its_own_price(call, tier):
    found = call("openai", completion("gpt-5", service_tier=tier), "gpt-5", service_tier=tier)
    wanted = price("gpt-5", "openai", {"service_tier": tier}, input=1000, output=500)
    assert found[COST] == pytest.approx(wanted)


def test_advisor_tokens_have_the_price_of_the_advisor(call):
    model, advisor = "claude-haiku-4-5", "claude-opus-4-8"
    steps = [
        {"type": "message", "input_tokens": 1000, "output_tokens": 500},
        {"type": "advisor_message", "model": advisor, "input_tokens": 9000, "output_tokens": 2000},
    ]
    wanted = price(model, "anthropic", input=1000, output=500)
    wanted += price(advisor, "anthropic", input=9000, output=2000)
    assert call("anthropic", message(model, iterations=steps), model)[COST] == pytest.approx(wanted)


def test_cost_that_xai_reports_is_taken(call):
    found = call("openai", completion("grok-4", {"cost_in_usd_ticks": 355_000_000}), "grok-4")
    assert found.get(COST) == pytest.approx(0.0355)


def test_call_that_another_model_answered_lacks_the_price_of_the_one_asked_for(call):
    assert COST not in call("anthropic", message("qwen3-coder"), "claude-sonnet-4-5")


def test_tokens_by_modality_are_on_the_span(call):
    found = call("openai", completion("gpt-audio", SPOKEN), "gpt-audio")
    counts = [found.get(f"gen_ai.usage.audio.{side}_tokens") for side in ("input", "output")]
    assert counts == [900, 400]


def test_openai_service_tier_is_on_the_span(call):
    found = call("openai", completion("gpt-5", service_tier="flex"), "gpt-5", service_tier="flex")
    tiers = [found.get(f"openai.{side}.service_tier") for side in ("request", "response")]
    assert tiers == ["flex", "flex"]


def test_vertexs_traffic_type_is_the_service_tier(call):
    found = call("google_genai", generated(FLASH, trafficType="ON_DEMAND_FLEX"), FLASH)
    assert found["runspan.response.service_tier"].lower() == "flex"


def test_bedrock_guardrail_is_on_the_span(serve, recorded):
    boto3 = pytest.importorskip("boto3")
    answer = {"role": "assistant", "content": [{"text": "Ok"}]}
    usage = {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15}
    service = serve(lambda request: as_json({"output": {"message": answer}, "usage": usage}))
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=service.url, **keys)
    _, spans = recorded("bedrock")
    client.converse(
        modelId="m",
        messages=[{"role": "user", "content": [{"text": "Hi"}]}],
        guardrailConfig={"guardrailIdentifier": "g1", "guardrailVersion": "1"},
    )
    assert spans()[0].attributes.get("aws.bedrock.guardrail.id") == "g1"


def generated(model, candidate=None, **usage):
    said = {"content": {"role": "model", "parts": [{"text": "Ok"}]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 500, **usage}
    return {"modelVersion": model, "candidates": [said | (candidate or {})], "usageMetadata": usage}


def parts(**counts):
    return [{"modality": name, "tokenCount": count} for name, count in counts.items()]


OPUS, FLASH = "claude-opus-4-8", "gemini-2.5-flash"
GROUNDED = {"groundingMetadata": {"webSearchQueries": ["a", "b"]}}


@pytest.mark.parametrize(
    ("client", "reply", "billed"),
    [
        ("anthropic", message(OPUS, speed="fast"), {"context": {"speed": "fast"}}),
        ("anthropic", message(OPUS, service_tier="batch"), {"context": {"processing": "batch"}}),
        (
            "anthropic",
            message(OPUS, server_tool_use={"web_search_requests": 3, "web_fetch_requests": 1}),
            {"uses": {"web_searches": 3}},
        ),
        (
            "google_genai",
            generated(f"{FLASH}-image", candidatesTokensDetails=parts(IMAGE=400)),
            {"output_image": 400},
        ),
        (
            "google_genai",
            generated(
                FLASH,
                promptTokensDetails=parts(AUDIO=600, TEXT=400),
                cachedContentTokenCount=300,
                cacheTokensDetails=parts(TEXT=300),
            ),
            {"input_audio": 600, "cache_read": 300, "cache_audio_read": 0},
        ),
        ("google_genai", generated(FLASH, GROUNDED), {"uses": {"web_searches": 1}}),
        (
            "google_genai",
            generated("gemini-3-flash-preview", GROUNDED),
            {"uses": {"web_searches": 2}},
        ),
    ],
)
def test_all_that_a_reply_says_of_its_price_counts(call, client, reply, billed):
    model = reply.get("model") or reply["modelVersion"]
    found = call(client, reply, model)
    wanted = price(model, client.removesuffix("_genai"), input=1000, output=500, **billed)
    assert (found[COST], found.get(COMPLETE)) == (pytest.approx(wanted), None)


RUNS_CODE = {"type": "server_tool_use", "id": "s", "name": "bash_code_execution", "input": {}}
UNKNOWN_ADVISOR = {"type": "advisor_message", "model": "x", "input_tokens": 9, "output_tokens": 9}


@pytest.mark.parametrize(
    ("client", "reply"),
    [
        ("openai", completion("gpt-5", service_tier="scale")),
        ("anthropic", message(OPUS, inference_geo="us")),
        ("anthropic", message(OPUS) | {"content": [RUNS_CODE]}),
        ("anthropic", message(OPUS, iterations=[message(OPUS)["usage"], UNKNOWN_ADVISOR])),
    ],
)
def test_cost_says_that_it_lacks_what_has_no_price(call, client, reply):
    found = call(client, reply, reply["model"])
    wanted = price(reply["model"], client, input=1000, output=500)
    assert (found[COST], found[COMPLETE]) == (pytest.approx(wanted), False)


def test_global_bedrock_profile_has_the_global_price(recorded):
    asked = "global.anthropic.claude-sonnet-4-5-20250929-v1:0"
    wanted = price(asked, "aws", input=1000)
    tel, spans = recorded(prices=True)
    chat = tel.chat(asked, provider="aws.bedrock").start()
    chat.end(usage=Usage(input=1000), response_model="claude-sonnet-4-5-20250929")
    assert spans()[0].attributes[COST] == pytest.approx(wanted)


def test_saved_call_is_priced_later_as_it_would_have_been_at_once(tmp_path):
    counts = {"input": 1000, "output": 500, "input_audio": 900}
    wanted = price("gpt-audio", "openai", **counts)
    files = tmp_path / "spans.json", tmp_path / "trace.jsonl"
    with runspan.connect("file", path=files[0], sinks=[runspan.sinks.FileSink(files[1])]) as tel:
        billing = Billing(units={"input_audio_tokens": 900})
        tel.chat("gpt-audio", provider="openai").start().end(
            usage=Usage(1000, 500), billing=billing
        )
    for file in files:
        report = json.loads(printed("report", file, "--prices", "--json"))
        assert report["total"]["cost"] == pytest.approx(wanted)


def test_own_prices_beat_the_table_and_need_no_extra(recorded):
    tel, spans = recorded(prices={"ft:shop": runspan.Price(input=2.0, output=10.0, cache_read=0.5)})
    tel.chat("ft:shop").start().end(usage=Usage(input=3000, output=100, cache_read=2000))
    assert spans()[0].attributes[COST] == pytest.approx((1000 * 2 + 2000 * 0.5 + 100 * 10) / 1e6)


@pytest.mark.parametrize("wrong", [{"input": -1}, {"output": "3"}, {"cache_read": float("nan")}])
def test_wrong_price_raises_at_set_up(wrong):
    with pytest.raises(ValueError, match="not a number of 0 or more"):
        runspan.Price(**{"input": 1, "output": 2} | wrong)
    with pytest.raises(TypeError, match=r"must be a runspan\.Price"):
        runspan.Telemetry(prices={"m": wrong})


def test_a_back_end_s_sum_has_what_only_the_agent_reported(recorded):
    tel, spans = recorded()
    with tel.dispatch("helper") as agent:
        tel.chat("m").start().end(usage=Usage(input=400, output=40))
        agent.record(usage=Usage(input=700, output=70))
    assert sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in spans()) == 700
    assert [span.attributes["runspan.scope"] for span in spans()].count("chat") == 1
    assert runspan.evaluators.check(spans()) == []


def test_tokens_that_only_a_workflow_or_its_tasks_reported_are_on_one_span(recorded):
    tel, spans = recorded()
    with tel.workflow("w"):
        tel.chat("m").start().end(usage=Usage(input=400, cost=0.25))
        tel.task("t").start().end(usage=Usage(input=50, cost=0.5))
    (extra,) = [span.attributes for span in spans() if span.name == "runspan.usage"]
    assert (extra["gen_ai.usage.input_tokens"], extra[COST]) == (50, 0.5)
