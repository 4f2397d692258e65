"""Where a user, a framework and a client describe one call, the nearest is believed."""

import asyncio

import pytest
from support.replies import (
    HI,
    HOST,
    anthropic_client,
    billed,
    chat_openai,
    completion,
    failed,
    of,
    one,
    openai_client,
    outcome,
    pydantic_model,
)


def test_client_keeps_the_provider_that_the_user_named(recorded):
    tel, spans = recorded("openai")
    with tel.chat("m", provider="groq"):
        openai_client(completion()).chat.completions.create(model="m", messages=HI)
    assert one(spans, "chat").attributes["gen_ai.provider.name"] == "groq"


def test_client_keeps_the_provider_that_the_framework_named(recorded):
    _, spans = recorded("pydantic_ai", "openai")
    from pydantic_ai import Agent
    from pydantic_ai.providers.deepseek import DeepSeekProvider

    asyncio.run(Agent(pydantic_model(completion(), provider=DeepSeekProvider)).run("Hi"))
    assert one(spans, "chat").attributes["gen_ai.provider.name"] == "deepseek"


def test_frameworks_chat_names_the_server_that_its_client_called(recorded):
    _, spans = recorded("langgraph", "openai")
    chat_openai(completion()).invoke("Hi")
    found = one(spans, "chat").attributes
    assert (found.get("server.address"), found.get("server.port")) == (HOST, 80)


@pytest.mark.parametrize(("theirs", "right"), [("xai", "x_ai"), ("google-cloud", "gcp.vertex_ai")])
def test_pydantic_ai_provider_has_the_conventions_name(recorded, theirs, right):
    _, spans = recorded("pydantic_ai")
    from pydantic_ai import Agent, ModelResponse, TextPart
    from pydantic_ai.models.function import FunctionModel

    class Model(FunctionModel):
        system = theirs

    asyncio.run(Agent(Model(lambda *_: ModelResponse([TextPart("All done")]))).run("Hi"))
    assert one(spans, "chat").attributes["gen_ai.provider.name"] == right


@pytest.mark.parametrize("names", ["pydantic_ai", "pydantic_ai openai"])
def test_fallback_names_the_model_that_answered_and_shows_the_one_that_did_not(recorded, names):
    _, spans = recorded(*names.split())
    from pydantic_ai import Agent
    from pydantic_ai.models.fallback import FallbackModel

    first = pydantic_model((503, {}, {"error": {"message": "busy"}}), name="first")
    second = pydantic_model(completion(), name="second")
    asyncio.run(Agent(FallbackModel(first, second)).run("Hi"))
    (paid,) = [span for span in spans() if "gen_ai.usage.input_tokens" in span.attributes]
    assert (paid.name, paid.attributes["gen_ai.request.model"]) == ("chat second", "second")
    assert paid.attributes["gen_ai.provider.name"] == "openai"
    events = [event.name for span in spans() for event in span.events]
    assert "runspan.fallback" in events or any(map(failed, of(spans, "chat")))


def test_chat_has_the_providers_request_id(recorded):
    _, spans = recorded("openai")
    client = openai_client((200, {"x-request-id": "req_1"}, completion()))
    client.chat.completions.create(model="m", messages=HI)
    found = one(spans, "chat").attributes
    assert found.get("runspan.request.id") == "req_1"
    assert not found.get("runspan.request.retries")


def test_refused_chat_has_the_providers_request_id(recorded):
    _, spans = recorded("anthropic")
    import anthropic

    client = anthropic_client((400, {"request-id": "req_1"}, {"type": "error", "error": {}}))
    with pytest.raises(anthropic.BadRequestError):
        client.messages.create(model="m", max_tokens=50, messages=HI)
    assert one(spans, "chat").attributes.get("runspan.request.id") == "req_1"


def test_chat_states_how_often_its_client_retried(recorded):
    _, spans = recorded("openai")
    busy = (429, {"retry-after-ms": "1"}, {})
    openai_client(busy, busy, completion(), retries=2).chat.completions.create(
        model="m", messages=HI
    )
    assert one(spans, "chat").attributes.get("runspan.request.retries") == 2
    assert (outcome(one(spans, "chat")), billed(spans)) == ("done", [100, 10])
