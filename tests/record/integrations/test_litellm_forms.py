"""LiteLLM's calls in other providers' forms."""

import asyncio
import json
from functools import partial

import pytest
from support.replies import billed, of, one
from support.services import as_json

HI = [{"role": "user", "content": "Hi"}]
ANSWER = "Four pens"


@pytest.fixture
def answering(serve):
    """`url = answering(answer)`. `answer(path, body)` gives a JSON body, or a type and a text."""

    def reply(answer, request):
        said = answer(request.path, json.loads(request.body))
        return as_json(said) if isinstance(said, dict) else (200, said[0], said[1].encode())

    return lambda answer: serve(partial(reply, answer)).url


def events(*sent):
    return "text/event-stream", "".join(f"data: {json.dumps(event)}\n\n" for event in sent)


def test_litellm_call_in_anthropics_form_is_a_chat(recorded, answering):
    litellm = pytest.importorskip("litellm")
    reply = {"id": "r1", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    reply |= {"content": [{"type": "text", "text": ANSWER}], "stop_reason": "end_turn"}
    reply["usage"] = {"input_tokens": 100, "output_tokens": 10}
    where = {"api_base": answering(lambda *_: reply), "api_key": "none"}
    _, spans = recorded("litellm", "openai")
    create = litellm.anthropic.messages.acreate
    asyncio.run(create(model="anthropic/claude-sonnet-4-5", messages=HI, max_tokens=50, **where))
    assert len(of(spans, "chat")) == 1
    assert billed(spans) == [100, 10]


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
def test_litellms_own_estimate_for_a_streamed_response_is_not_a_reported_cost(recorded, answering):
    litellm = pytest.importorskip("litellm")
    text = {"type": "output_text", "text": ANSWER, "annotations": []}
    said = {"type": "message", "id": "m1", "role": "assistant", "content": [text]}
    reply = {"id": "r1", "object": "response", "created_at": 1, "model": "gpt-5"}
    reply |= {"status": "completed", "output": [said]}
    reply["usage"] = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    url = answering(lambda *_: events({"type": "response.completed", "response": reply}))
    _, spans = recorded("litellm")
    list(litellm.responses("Hi", "openai/gpt-5", stream=True, api_base=url, api_key="none"))
    assert billed(spans) == [100, 10]
    assert one(spans, "chat").attributes.get("runspan.usage.cost_source") != "reported"
