"""Details of the conventions, and other instrumentors' spans of the same call."""

import contextlib
import json
import time

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support import needs
from support.services import chats_logged, log_records, one

import runspan
from runspan import Usage, evaluators, export

HI = [{"role": "user", "content": "Hi"}]
COMPLETION = {
    "id": "r1",
    "object": "chat.completion",
    "created": 1,
    "model": "m",
    "choices": [
        {"index": 0, "message": {"role": "assistant", "content": "Done"}, "finish_reason": "stop"}
    ],
    "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
}
MESSAGE = {
    "id": "r1",
    "type": "message",
    "role": "assistant",
    "model": "m",
    "stop_reason": "end_turn",
    "content": [{"type": "text", "text": "Done"}],
    "usage": {"input_tokens": 100, "output_tokens": 10},
}


def model_client(library, reply):
    """It opens no socket. `reply` is a JSON body, or the pieces of a stream."""
    module, httpx = pytest.importorskip(library), pytest.importorskip("httpx2")

    def answer(request):
        if isinstance(reply, dict):
            return httpx.Response(200, json=reply)
        return httpx.Response(200, headers={"content-type": "text/event-stream"}, content=reply)

    client = module.OpenAI if library == "openai" else module.Anthropic
    wire = httpx.Client(transport=httpx.MockTransport(answer))
    return client(api_key="none", base_url="http://models.test", http_client=wire)


def test_call_inside_another_instrumentors_chat_span_is_counted_once():
    """OpenLLMetry and agent-framework name the operation at the start, and count at the end."""
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    client, theirs = model_client("openai", COMPLETION), provider.get_tracer("another")
    with runspan.Telemetry(provider) as tel:
        handle = tel.instrument("openai")
        opening = {"gen_ai.operation.name": "chat"}
        with (
            tel.dispatch("helper"),
            theirs.start_as_current_span("openai.chat", attributes=opening) as span,
        ):
            usage = client.chat.completions.create(model="m", messages=HI).usage
            span.set_attribute("gen_ai.usage.input_tokens", usage.prompt_tokens)
        handle.uninstrument()
    spans = exporter.get_finished_spans
    assert sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in spans()) == 100
    assert one(spans, "invoke_agent").attributes["runspan.usage.input_tokens"] == 100


def test_check_sees_tokens_counted_again_under_openinferences_names():
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("another")
    above = {"openinference.span.kind": "LLM", "llm.token_count.prompt": 100}
    beneath = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100}
    with tracer.start_as_current_span("ChatCompletion", attributes=above):
        tracer.start_span("chat m", attributes=beneath).end()
    assert "tokens_counted_twice" in {problem.code for problem in evaluators.check(exporter)}


@pytest.fixture
def metered(recorded):
    """`tel, points`, where `points(name)` are that metric's data points."""
    reader = InMemoryMetricReader()

    def points(name):
        resources = reader.get_metrics_data().resource_metrics
        metrics = [
            m for resource in resources for scope in resource.scope_metrics for m in scope.metrics
        ]
        return [
            point for metric in metrics if metric.name == name for point in metric.data.data_points
        ]

    return recorded(meter_provider=MeterProvider([reader]))[0], points


def test_messages_on_the_details_event_are_structured(serve, monkeypatch):
    needs.opentelemetry("1.45")
    service = serve()
    chats_logged(monkeypatch, export.logger_provider("otlp", endpoint=service.url), ["Hi"])
    (record,) = log_records(service)
    kinds = {pair.key: pair.value.WhichOneof("value") for pair in record.attributes}
    assert (kinds["gen_ai.input.messages"], kinds["gen_ai.output.messages"]) == ("array_value",) * 2


def test_top_k_is_an_integer(recorded):
    tel, spans = recorded()
    tel.chat("m", provider="anthropic", top_k=40).start().end()
    assert repr(one(spans, "chat").attributes["gen_ai.request.top_k"]) == "40"


def test_reasoning_counter_has_no_modality(metered):
    tel, points = metered
    tel.chat("m", provider="openai").start().end(usage=Usage(input=9, output=7, reasoning=5))
    (point,) = points("gen_ai.client.inference.usage.reasoning.output_tokens")
    assert "gen_ai.token.modality" not in point.attributes


def test_failed_chat_is_in_the_token_histograms_as_zero(metered):
    tel, points = metered
    with contextlib.suppress(TimeoutError), tel.chat("m", provider="openai"):
        raise TimeoutError
    for side in ("input", "output"):
        found = points(f"gen_ai.client.inference.operation.{side}_tokens")
        assert [(p.count, p.sum, p.attributes["error.type"]) for p in found] == [
            (1, 0, "TimeoutError")
        ]


def test_failed_chat_has_the_finish_reason_error(recorded):
    tel, spans = recorded()
    with contextlib.suppress(TimeoutError), tel.chat("m", provider="openai"):
        raise TimeoutError
    assert one(spans, "chat").attributes.get("gen_ai.response.finish_reasons") == ("error",)


def test_anthropic_request_for_a_schema_has_the_output_type_json(recorded):
    _, spans = recorded("anthropic")
    wanted = {"format": {"type": "json_schema", "schema": {"type": "object"}}}
    model_client("anthropic", MESSAGE).messages.create(
        model="m", max_tokens=9, messages=HI, output_config=wanted
    )
    assert one(spans, "chat").attributes.get("gen_ai.output.type") == "json"


def test_openai_request_for_audio_has_the_output_type_speech(recorded):
    _, spans = recorded("openai")
    wanted = {"modalities": ["text", "audio"], "audio": {"voice": "alloy", "format": "wav"}}
    model_client("openai", COMPLETION).chat.completions.create(model="m", messages=HI, **wanted)
    assert one(spans, "chat").attributes.get("gen_ai.output.type") == "speech"


def test_first_chunk_is_the_first_event_that_has_output(recorded):
    def stream():
        for event in (
            {"type": "message_start", "message": MESSAGE | {"content": [], "stop_reason": None}},
            {
                "type": "content_block_start",
                "index": 0,
                "content_block": {"type": "text", "text": ""},
            },
            {
                "type": "content_block_delta",
                "index": 0,
                "delta": {"type": "text_delta", "text": "Done"},
            },
            {"type": "content_block_stop", "index": 0},
            {
                "type": "message_delta",
                "delta": {"stop_reason": "end_turn"},
                "usage": MESSAGE["usage"],
            },
            {"type": "message_stop"},
        ):
            time.sleep(1.5 * (event["type"] == "content_block_delta"))
            yield f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()

    _, spans = recorded("anthropic")
    list(
        model_client("anthropic", stream()).messages.create(
            model="m", max_tokens=9, messages=HI, stream=True
        )
    )
    assert one(spans, "chat").attributes["gen_ai.response.time_to_first_chunk"] >= 1.5


def test_mistral_has_its_name_of_today(recorded):
    fakes = pytest.importorskip("langchain_core.language_models.fake_chat_models")

    class Mistral(fakes.FakeListChatModel):
        def _get_ls_params(self, *args, **options):
            return {"ls_provider": "mistral", "ls_model_name": "m", "ls_model_type": "chat"}

    _, spans = recorded("langgraph")
    Mistral(responses=["Done"]).invoke("Hi")
    assert one(spans, "chat").attributes["gen_ai.provider.name"] == "mistral"
