"""A stream, wherever it is cut, gives the span that the plain reply gives."""

import json
import random
from itertools import islice

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from support.receivers import Reply
from support.replies import texts
from support.traced import EVERYTHING, outcome
from support.wire import INTEGRATIONS, JSON, both_forms, client_call, gemini_client

from runspan._core.wire.framing import AmazonEvents, ServerSentEvents

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

OF_STREAMS = ("gen_ai.request.stream", "gen_ai.response.time_to_first_chunk")
WORDS = ["Oslo ", "is", " ", "東京", "\n", "\n\n", "data: ", '"', "\\", "🌧", "ok"]


def cutter(draw):
    def cut(whole):
        places = sorted(draw.sample(range(1, len(whole)), draw.randrange(min(len(whole), 9))))
        return [whole[a:b] for a, b in zip([0, *places], [*places, None], strict=True)]

    return cut


def answer(api, seed):
    draw = random.Random(seed)

    def text():
        return "So " + "".join(draw.choices(WORDS, k=draw.randrange(12)))

    calls = [(f"c{n}", f"tool_{n}", {"q": text()}) for n in range(draw.randrange(3))]
    return both_forms(api, text(), text(), calls, cutter(draw))


@pytest.fixture(params=INTEGRATIONS)
def api(request):
    return request.param


@pytest.fixture
def call(api, http, tel):
    made = client_call(api, http.url)
    tel.instrument(INTEGRATIONS[api])
    return made


def test_stream_cut_at_random_gives_the_plain_span(cap, http, api, call):
    for seed in range(25):
        http.replies.extend(answer(api, seed))
        call(False)
        call(True)
        plain, streamed = (dict(span.attributes) for span in cap.spans[-2:])
        assert all(streamed.pop(key) for key in OF_STREAMS)
        assert streamed | {"runspan.run.id": ""} == plain | {"runspan.run.id": ""}
        assert plain["gen_ai.usage.output_tokens"] == 4


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_events_do_not_depend_on_where_the_bytes_are_cut(newline):
    for seed in range(50):
        data = answer("anthropic", seed)[1].body
        expected = [json.loads(line[5:]) for line in data.split(b"\n") if line.startswith(b"data:")]
        reader, pieces = (
            ServerSentEvents(),
            cutter(random.Random(seed))(data.replace(b"\n", newline)),
        )
        assert [event for piece in pieces for event in reader.feed(piece)] == expected


def test_amazon_events_do_not_depend_on_where_the_bytes_are_cut():
    from support.wire import amazon_events

    data = amazon_events([{"chunk": {"bytes": "eyJuIjogMX0="}}] * 3).body
    for seed in range(50):
        reader, pieces = AmazonEvents(), cutter(random.Random(seed))(data)
        assert [event for piece in pieces for event in reader.feed(piece)] == [{"n": 1}] * 3


def test_stream_that_stops_before_its_end_is_failed_and_keeps_its_text(cap, http, api, call):
    stream = both_forms(api, "Hm", "It is", [], lambda text: [text])[1]
    if api == "bedrock":
        end = stream.body.rindex(b"It is") + len(b'It is"}}') + 4
    else:
        end = stream.body.index(b"\n\n", stream.body.index(b"It is")) + 2
    http.replies.append(stream._replace(body=stream.body[:end]))
    with cap.telemetry.task("t"):
        call(True)
    chat, task = cap.spans
    assert (outcome(chat), chat.attributes["error.type"]) == ("failed", "stream_cut")
    assert "It is" in chat.attributes["gen_ai.output.messages"]
    assert task.attributes["runspan.usage.complete"] is False


def test_gemini_stream_that_is_left_keeps_the_text_that_was_read(traced, model):
    client, cap = gemini_client(model.url), traced(privacy=EVERYTHING)
    cap.telemetry.instrument("google_genai")
    model.script.append("It left on Monday.")
    stream = client.models.generate_content_stream(model="m", contents="Hi")
    read = "".join(chunk.text for chunk in islice(stream, 5))
    stream.close()
    cap.telemetry.flush()
    (chat,) = cap.spans
    assert (outcome(chat), texts(chat)) == ("cancelled", [read])


@pytest.mark.parametrize("body", [b'{"surprise": 1}', b'{"choices": 7, "output": 7}'])
def test_reply_that_is_not_understood_is_untouched_and_reported_once(cap, tel, http, body):
    call = client_call("openai-chat", http.url)
    http.answer = lambda request: Reply(200, body, JSON)
    untraced = call(False).to_dict(warnings=False)
    tel.instrument("openai")
    assert [call(False).to_dict(warnings=False) for _ in range(3)] == [untraced] * 3
    assert (len(cap.named("chat m")), len(cap.reported())) == (3, 1)


def test_a_long_stream_has_all_its_text_and_every_gap_and_holds_little(traced, model):
    openai = pytest.importorskip("openai")
    reader, most_held = InMemoryMetricReader(), []
    cap = traced(privacy=EVERYTHING, meter_provider=MeterProvider([reader]))
    cap.telemetry.instrument("openai")
    model.script.append(text := "It left on Monday. " * 200)
    for _ in openai.OpenAI().chat.completions.create(model="m", messages=[], stream=True):
        nodes = cap.telemetry._engine.open_nodes.values()
        most_held += [len(node.draft.chunk_times_ns or ()) for node in nodes]
    assert text in cap.spans[0].attributes["gen_ai.output.messages"]
    metrics = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    (gaps,) = [each for each in metrics if each.name.endswith("time_per_output_chunk")]
    assert [point.count for point in gaps.data.data_points] == [len(text) // 2 - 1]
    assert 0 < max(most_held) <= 256
