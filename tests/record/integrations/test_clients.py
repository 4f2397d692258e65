import asyncio
import gc

import pytest
from support.clients import APIS, Api
from support.receivers import Reply
from support.traced import is_error, outcome

from runspan import evaluators


@pytest.fixture(params=APIS)
def api(request, model, tel):
    made = Api(request.param)
    tel.instrument(made.vendor)
    return made


def plain(api):
    api.resource().create(**api.request)


def raw(api):
    api.resource().with_raw_response.create(**api.request).parse()


def raw_streamed(api):
    with api.resource().with_streaming_response.create(**api.request, stream=True) as response:
        list(response.parse())


def streamed(api):
    list(api.resource().create(**api.request, stream=True))


def helper_streamed(api):
    with api.resource().stream(**api.request) as stream:
        list(stream)


def awaited(api):
    asyncio.run(api.resource("Async").create(**api.request))


def async_streamed(api):
    async def main():
        async for _ in await api.resource("Async").create(**api.request, stream=True):
            pass

    asyncio.run(main())


@pytest.mark.parametrize(
    "call", [plain, raw, raw_streamed, streamed, helper_streamed, awaited, async_streamed]
)
def test_every_way_to_call_gives_one_whole_span(cap, api, call):
    call(api)
    assert cap.tree() == "chat m"
    found = cap.attributes("chat m")
    assert found.items() >= {
        ("gen_ai.provider.name", api.vendor),
        ("gen_ai.response.model", "m-2026"),
        ("gen_ai.usage.input_tokens", 100),
        ("gen_ai.usage.cache_read.input_tokens", 60),
        ("gen_ai.usage.output_tokens", 10),
        ("server.address", "127.0.0.1"),
    }
    assert found.get("gen_ai.usage.reasoning.output_tokens") == {"openai": 4}.get(api.vendor)
    assert ("gen_ai.response.time_to_first_chunk" in found) == ("streamed" in call.__name__)
    assert cap.json("chat m", "gen_ai.input.messages")[0]["parts"][0]["content"] == "Hi"
    assert cap.json("chat m", "gen_ai.output.messages")[0]["parts"][0]["content"] == "All done"
    assert evaluators.check(cap.spans) == []


@pytest.mark.parametrize("closed", [True, False])
def test_abandoned_stream_still_ends_its_span(cap, api, closed):
    stream = api.resource().create(**api.request, stream=True)
    next(stream)
    if closed:
        stream.close()
    else:
        del stream
        gc.collect()
    assert [(outcome(span), is_error(span)) for span in cap.spans] == [("cancelled", False)]


def test_error_reaches_the_caller_and_the_span(cap, api, model):
    model.http.replies.append(Reply(429, b"{}"))
    with pytest.raises(api.library.RateLimitError):
        plain(api)
    assert cap.attributes("chat m")["error.type"].endswith("RateLimitError")


def test_users_own_chat_scope_is_filled_in_not_doubled(cap, tel, api):
    with tel.chat("m"):
        plain(api)
    assert (cap.tree(), cap.total("gen_ai.usage.input_tokens")) == ("chat m", 100)


def test_embeddings_have_tokens_and_no_vector(cap, tel, model):
    openai = pytest.importorskip("openai")
    tel.instrument("openai")
    openai.OpenAI().embeddings.create(model="e", input="Hi")
    found = cap.attributes("embeddings e")
    assert (found["gen_ai.usage.input_tokens"], found["gen_ai.embeddings.dimension.count"]) == (
        7,
        3,
    )
    assert "0.125" not in cap.everywhere()
