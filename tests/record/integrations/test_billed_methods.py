"""Every way that a client has to reach a model is traced, or is listed here with the reason.

A new endpoint in a new release of a client fails these tests until someone has sorted it.
"""

import importlib
import inspect
import json
import re
from pathlib import Path

import pytest
from support.receivers import Reply
from support.traced import outcome
from support.wire import JSON, amazon_events, bedrock_client, gemini_client, plain

# Work that runs on the provider's side, or over a socket, and states its usage elsewhere.
ELSEWHERE = (
    "agents assistants batches chatkit evals fine_tuning live realtime threads videos "
    "deployments dreams environments sessions messages/batches"
)
# These bill no tokens.
FREE = (
    "audio/voice_consents audio/voices chat/completions/{} containers content_provenance_checks "
    "conversations files moderations organization organizations projects responses/input_tokens "
    "responses/{}/cancel skills uploads vaults vector_stores webhook_endpoints compliance "
    "memory_stores messages/count_tokens tunnels user_profiles"
)


def source_of(package, *parts):
    folder = Path(package.__file__).parent.joinpath(*parts)
    return "".join(path.read_text(encoding="utf-8") for path in folder.rglob("*.py"))


@pytest.mark.parametrize("name", ["openai", "anthropic"])
def test_each_path_that_the_client_posts_to_is_sorted(name):
    source = source_of(pytest.importorskip(name), "resources")
    traced = importlib.import_module(f"runspan._record.integrations.{name}").APIS
    paths = set(re.findall(r'self\._post\(\s*(?:path_template\(\s*)?f?"(/[^"?]*)', source))
    assert len(paths & set(traced)) >= 1
    others = {
        re.sub(r"\{\w+\}", "{}", p.removeprefix("/v1"))[1:] + "/" for p in paths - set(traced)
    }
    sorted_away = tuple(f"{start}/" for start in f"{ELSEWHERE} {FREE}".split())
    assert {path for path in others if not path.startswith(sorted_away)} == set()


def test_each_verb_of_the_google_client_is_sorted():
    models = pytest.importorskip("google.genai.models")
    from runspan._record.integrations.google_genai import APIS

    verbs = set(re.findall(r"\{model\}:(\w+)", inspect.getsource(models)))
    assert verbs - set(APIS) == {"computeTokens", "countTokens", "predictLongRunning"}


def test_each_operation_of_bedrock_is_sorted(http):
    listed = set(bedrock_client(http.url).meta.service_model.operation_names)
    from runspan._record.integrations.bedrock import OPERATIONS

    free = {"ApplyGuardrail", "CountTokens", "InvokeGuardrailChecks"}
    elsewhere = {"GetAsyncInvoke", "ListAsyncInvokes", "StartAsyncInvoke"}
    assert listed - free - elsewhere - {"InvokeModelWithBidirectionalStream"} == set(OPERATIONS)


VENDORS = {
    "anthropic": {
        "content": [{"type": "text", "text": "Hello"}],
        "usage": {"input_tokens": 9, "output_tokens": 4},
    },
    "nova": {
        "output": {"message": {"role": "assistant", "content": [{"text": "Hello"}]}},
        "usage": {"inputTokens": 9, "outputTokens": 4},
    },
    "llama": {"generation": "Hello", "prompt_token_count": 9, "generation_token_count": 4},
    "titan": {"inputTextTokenCount": 9, "results": [{"outputText": "Hello", "tokenCount": 4}]},
    "mistral": {"outputs": [{"text": "Hello", "stop_reason": "stop"}]},
}


def billed(cap):
    return cap.total("gen_ai.usage.input_tokens"), cap.total("gen_ai.usage.output_tokens")


@pytest.mark.parametrize("vendor", VENDORS)
def test_invoke_model_is_counted_and_its_body_can_still_be_read(cap, tel, http, vendor):
    client = bedrock_client(http.url)
    tel.instrument("bedrock")
    counts = {"x-amzn-bedrock-input-token-count": 9, "x-amzn-bedrock-output-token-count": 4}
    headers = JSON | (counts if vendor == "mistral" else {})
    http.replies.append(Reply(200, json.dumps(VENDORS[vendor]).encode(), headers))
    reply = client.invoke_model(modelId="m", body=json.dumps({"prompt": "Hi"}))
    assert json.load(reply["body"]) == VENDORS[vendor]
    assert billed(cap) == (9, 4)
    assert "Hello" in cap.attributes("chat m")["gen_ai.output.messages"]


def test_invoke_model_s_stream_is_counted(cap, tel, http):
    import base64

    client = bedrock_client(http.url)
    tel.instrument("bedrock")
    metrics = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 9, "outputTokenCount": 4}}
    chunks = [{"generation": "Hel"}, {"generation": "lo", "stop_reason": "stop", **metrics}]
    encoded = [base64.b64encode(json.dumps(chunk).encode()).decode() for chunk in chunks]
    http.replies.append(amazon_events([{"chunk": {"bytes": data}} for data in encoded]))
    events = client.invoke_model_with_response_stream(modelId="m", body="{}")["body"]
    assert [json.loads(event["chunk"]["bytes"]) for event in events] == chunks
    assert billed(cap) == (9, 4)
    assert "Hello" in cap.attributes("chat m")["gen_ai.output.messages"]


def test_gemini_embeddings_have_their_dimensions(cap, tel, http):
    client = gemini_client(http.url)
    tel.instrument("google_genai")
    http.replies.append(plain({"embeddings": [{"values": [0.5, 0.25]}]}))
    client.models.embed_content(model="e", contents="Hi")
    assert cap.attributes("embeddings e")["gen_ai.embeddings.dimension.count"] == 2


@pytest.fixture
def openai(tel, http):
    client = pytest.importorskip("openai").OpenAI(base_url=http.url, api_key="x")
    tel.instrument("openai")
    return client


QUEUED = {"id": "r1", "model": "m", "status": "queued", "background": True}
DONE = QUEUED | {"status": "completed", "usage": {"input_tokens": 9, "output_tokens": 4}}


def test_background_response_is_one_chat_that_ends_with_its_fetch(cap, tel, http, openai):
    http.replies.extend(map(plain, (QUEUED, QUEUED, DONE, DONE)))
    with tel.task("t"):
        openai.responses.create(model="m", input="Hi", background=True)
        for _ in range(3):
            openai.responses.retrieve("r1")
    assert (cap.tree(), billed(cap)) == ("task t\n  chat m", (9, 4))
    assert "runspan.usage.complete" not in cap.attributes("task t")


def test_background_response_fetched_after_its_scope_still_counts_once(cap, tel, http, openai):
    http.replies.extend(map(plain, (QUEUED, DONE, DONE)))
    with tel.task("t"):
        openai.responses.create(model="m", input="Hi", background=True)
    for _ in range(2):
        openai.responses.retrieve("r1")
    assert billed(cap) == (9, 4)
    assert cap.attributes("task t")["runspan.usage.complete"] is False


def test_stream_read_after_the_user_s_chat_has_ended_is_counted(cap, tel, model):
    client = pytest.importorskip("openai").OpenAI()
    tel.instrument("openai")
    with tel.task("t"):
        with tel.chat("m"):
            stream = client.responses.create(model="m", input="Hi", stream=True)
        list(stream)
    assert billed(cap) == (100, 10)
    assert cap.attributes("task t")["runspan.usage.input_tokens"] == 100
    assert {outcome(span) for span in cap.spans} == {"done"}
