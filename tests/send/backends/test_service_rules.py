"""Jaeger, Tempo, Google and AgentCore, as their sources describe them. Each is a stand-in."""

import json
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceRequest,
    ExportMetricsServiceResponse,
)
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.judged import runs, scores
from support.services import ACCEPTED, as_json, chats_logged, log_records, taken
from support.trace_stores import DAY, HOUR, MINUTE, ago, jaeger, tempo

import runspan
from runspan import backends, evaluators, export
from runspan._read.loading import windows

CONTENT = runspan.Privacy(content=True, tool_content=True)


def read(name, service, **filters):
    source = backends.source(name, endpoint=service.url, service_name="shop")
    return list(evaluators.runs(source, **filters))


# AgentCore


@pytest.fixture
def agentcore(serve):
    """`.judge(level)` is an evaluator, and `.sent()` the body of each call that it has made."""
    boto3 = pytest.importorskip("boto3")

    def answer(request):
        given = json.loads(request.body)
        spans, target = given["evaluationInput"]["sessionSpans"], given.get("evaluationTarget", {})
        about = [{"traceId": each} for each in target.get("traceIds", ())] + [
            {"traceId": span["traceId"], "spanId": span["spanId"]}
            for span in spans
            if span["spanId"] in target.get("spanIds", ())
        ]
        named = {"evaluatorId": "Builtin.Judge", "evaluatorName": "Judge", "evaluatorArn": "arn"}
        results = [
            named | {"value": 1.0, "context": {"spanContext": {"sessionId": "s1", **each}}}
            for each in about or [{}]
        ]
        return as_json({"evaluationResults": results})

    service = serve(answer)
    client = boto3.Session("dummy", "dummy").client(
        "bedrock-agentcore", "us-east-1", endpoint_url=service.url
    )
    return SimpleNamespace(
        judge=lambda level: evaluators.AgentCore("Builtin.Judge", level=level, client=client),
        sent=lambda: [json.loads(request.body) for request in service.requests],
    )


def recording(**options):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return runspan.Telemetry(provider, privacy=CONTENT, **options), provider, exporter


def prompts_in(body):
    """What the service's generic reader takes for the user's prompts."""
    return [
        span["attributes"].get("gen_ai.task.input")
        for span in body["evaluationInput"]["sessionSpans"]
        if span["scope"]["name"].startswith("opentelemetry.instrumentation.")
        if span["attributes"].get("gen_ai.operation.name") == "invoke_agent"
    ]


def judged_or_refused(tel, runs, judge):
    """Whether there are scores. If not, the reason must speak of sessions."""
    try:
        errors = [each.error for each in evaluators.evaluate_runs(tel, runs, [judge])]
    except ValueError as error:
        errors = [str(error)]
    assert errors and all(error is None or "session" in error for error in errors)
    return None in errors


# Google


def google(service, credentials=None, **options):
    dummy = pytest.importorskip("google.oauth2.credentials").Credentials("dummy")
    return runspan.connect(
        "google", endpoint=service.url, project="shop", credentials=credentials or dummy, **options
    )


def cloud_monitoring(counts):
    """It takes one point of a series in 5 seconds. `counts` gets each histogram's last count."""
    last_ns = {}

    def answer(request):
        if request.path != "/v1/metrics":
            return ACCEPTED
        reply = ExportMetricsServiceResponse()
        for resource in ExportMetricsServiceRequest.FromString(request.body).resource_metrics:
            for metric in (each for scope in resource.scope_metrics for each in scope.metrics):
                for point in metric.histogram.data_points:
                    series = metric.name, str(point.attributes)
                    if point.time_unix_nano - last_ns.get(series, 0) < 5 * 10**9:
                        reply.partial_success.rejected_data_points += 1
                        reply.partial_success.error_message = "points were written too frequently"
                    else:
                        last_ns[series], counts[metric.name] = point.time_unix_nano, point.count
        return (*ACCEPTED[:2], reply.SerializeToString())

    return answer


def test_jaeger_on_cassandra_gives_every_run_of_twelve_spans(serve):
    starts = [ago(10 * MINUTE - 2 * number) for number in range(200)]
    service = serve(jaeger(starts, spans=12, on_cassandra=True))
    assert len(read("jaeger", service, since="1h")) == 200


def test_tempo_gives_runs_that_were_imported_two_days_later(serve):
    starts = [ago(2 * DAY + number * MINUTE) for number in range(1, 4)]
    service = serve(tempo(starts, late_s=2 * DAY - 5 * MINUTE))
    assert len(read("tempo", service, since="3d")) == 3


def test_jaeger_with_daily_indices_is_read_without_since(serve):
    service = serve(jaeger([ago(HOUR), ago(3 * DAY)], widest_s=175 * DAY))
    assert len(read("jaeger", service)) == 2


def test_tempo_whose_tenant_may_search_one_day_is_read_for_a_week(serve):
    service = serve(tempo([ago(HOUR), ago(5 * DAY)], widest_s=DAY))
    assert len(read("tempo", service, since="7d")) == 2


def test_busy_tempo_is_not_searched_for_each_second_of_the_future(serve):
    starts = [ago(MINUTE + number) for number in range(520)]
    assert len(read("tempo", serve(tempo(starts, cutoff_s=30)), since="1h")) == 520


def test_agentcore_can_read_a_coding_agents_session(agentcore, tmp_path):
    def line(number, role, **message):
        shared = {"sessionId": "s1", "uuid": f"u{number}", "cwd": "/shop", "version": "2.1.0"}
        when = {"timestamp": f"2026-05-01T10:00:0{number}.000Z"}
        parent = {"parentUuid": f"u{number - 1}" if number else None}
        return json.dumps(
            shared | when | parent | {"type": role, "message": {"role": role, **message}}
        )

    answer = {"content": [{"type": "text", "text": "It is fixed."}], "stop_reason": "end_turn"}
    lines = [
        line(0, "user", content="Fix the test."),
        line(1, "assistant", id="msg_1", model="claude-sonnet-4-5", **answer),
    ]
    (path := tmp_path / "session.jsonl").write_text("\n".join(lines) + "\n")
    tel, _, _ = recording(profile="agentcore")
    evaluators.evaluate_runs(tel, evaluators.runs(path), [agentcore.judge("trace")])
    (body,) = agentcore.sent()
    assert prompts_in(body) == ["Fix the test."]


def test_agentcore_can_read_a_run_whose_top_is_a_workflow(agentcore):
    tel, _, exporter = recording(profile="agentcore")
    with tel.workflow("graph", session="s1", input="Where is A-1?") as graph:
        tel.chat("m", provider="openai", input="Look up A-1.").start().end(output="Shipped.")
        graph.record(output="It is on its way.")
    evaluators.evaluate(tel, evaluators.collect(exporter), agentcore.judge("trace"))
    (body,) = agentcore.sent()
    assert prompts_in(body) == ["Where is A-1?"]


def test_agentcores_judge_of_sessions_is_never_given_one_turn_of_three(agentcore):
    tel, _, exporter = recording(profile="agentcore")
    for turn in range(3):
        tel.dispatch("helper", session="s1", input=f"Question {turn}").start().end(output="Answer")
    has_scores = judged_or_refused(tel, evaluators.runs(exporter), agentcore.judge("session"))
    assert [len(prompts_in(body)) for body in agentcore.sent()] == ([3] if has_scores else [])


def test_agentcore_judges_the_tool_calls_of_openinference(agentcore):
    tel, provider, exporter = recording()
    span = provider.get_tracer("openinference.instrumentation.langchain").start_as_current_span
    shared = {"session.id": "s1", "input.value": "A-1", "output.value": "Shipped."}
    with (
        span("helper", attributes=shared | {"openinference.span.kind": "AGENT"}),
        span("find", attributes=shared | {"openinference.span.kind": "TOOL"}) as tool,
    ):
        pass
    judgements = evaluators.evaluate(tel, evaluators.collect(exporter), agentcore.judge("tool"))
    assert [each.span_id for each in judgements] == [evaluators.ref_of(tool).span_id]


def test_spans_wait_while_googles_token_service_answers_503(serve):
    def answer(request):
        if request.path != "/token":
            return ACCEPTED
        if sum(each.path == "/token" for each in service.requests) < 3:  # google-auth's own tries
            return as_json({"error": "temporarily_unavailable"}, 503)
        return as_json({"access_token": "dummy", "expires_in": 3600})

    service = serve(answer)
    keys = dict.fromkeys(("refresh_token", "client_id", "client_secret"), "dummy")
    credentials = pytest.importorskip("google.oauth2.credentials").Credentials(
        None, token_uri=f"{service.url}/token", **keys
    )
    tel = google(service, credentials, on_error=lambda error: None)
    with tel.dispatch("helper"):
        pass
    tel.close(20)
    assert len(taken(service, "/v1/traces")) == 1


def test_google_has_the_last_count_after_a_flush_for_each_run(serve):
    counts = {}
    service = serve(cloud_monitoring(counts))
    tel = google(service, region="us-central1", on_error=lambda error: None)
    for _ in range(3):
        with tel.dispatch("helper"):
            pass
        tel.flush()
    tel.close(20)
    assert counts["gen_ai.invoke_agent.duration"] == 3


def test_key_for_the_variables_traces_endpoint_goes_with_no_metrics_elsewhere(serve, monkeypatch):
    vendor, own = serve(), serve()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{vendor.url}/v1/traces")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-api-key=dummy")
    with runspan.connect("otlp", endpoint=own.url) as tel, tel.dispatch("helper"):
        pass
    assert taken(own, "/v1/traces")
    assert [each.path for each in own.requests if "x-api-key" in each.headers] == []


@pytest.mark.parametrize("late_s", [10 * MINUTE, 3 * DAY])
def test_tempo_gives_late_runs_at_the_edges_of_its_windows(serve, late_s):
    starts = [ago(3 * DAY + 2 * HOUR * number) for number in range(1, 200)]
    assert len(read("tempo", serve(tempo(starts, late_s=late_s)), since="30d")) == 199


def test_tempo_with_more_than_it_can_list_gives_every_run_and_says_what_may_lack(
    serve, monkeypatch, caplog
):
    monkeypatch.setattr(windows, "_LIMITS", (20, 50))
    starts = [ago(HOUR + MINUTE * number) for number in range(180)]
    assert len(read("tempo", serve(tempo(starts, late_s=10 * MINUTE)), since="1d")) == 180
    assert "may be missing" in caplog.text


def test_jaeger_with_hourly_indices_is_read_in_narrower_windows(serve):
    service = serve(jaeger([ago(HOUR), ago(40 * DAY)], widest_s=6 * DAY))
    assert len(read("jaeger", service, since="60d")) == 2


def test_jaeger_that_ignores_a_filter_is_read_once_and_not_for_each_name(serve):
    service = serve(jaeger([ago(MINUTE)]))
    assert read("jaeger", service, session="chat-1", since="10m") == []
    assert len(service.requests) <= 2


def test_tempo_is_asked_for_one_session_in_its_own_language(serve):
    service = serve(tempo([ago(HOUR)]))
    read("tempo", service, session='a"b', since="1d")
    assert 'span."gen_ai.conversation.id"="a\\"b" || ' in service.requests[0].query["q"]


def test_collect_takes_a_back_end(serve):
    service = serve(jaeger([ago(HOUR)], spans=3))
    source = backends.source("jaeger", endpoint=service.url, service_name="shop")
    assert len(evaluators.collect(source)) == 3


@pytest.mark.parametrize("profile", ["default", "structured", "phoenix", "agentcore"])
@pytest.mark.parametrize("top", ["workflow", "dispatch", "chat"])
def test_agentcore_reads_the_question_whatever_recorded_it(agentcore, profile, top):
    tel, _, exporter = recording(profile=profile)
    with getattr(tel, top)("m", session="s1", input="Where is A-1?") as scope:
        scope.record(output="Shipped.")
    evaluators.evaluate_runs(tel, runs(exporter), [agentcore.judge("trace")])
    (body,) = agentcore.sent()
    assert prompts_in(body) == ["Where is A-1?"]
    assert all("session.id" in s["attributes"] for s in body["evaluationInput"]["sessionSpans"])


def test_agentcores_judge_of_sessions_gets_each_whole_and_once(agentcore):
    tel, _, exporter = recording()
    for turn in range(3):
        tel.dispatch("helper", session="s1", input=f"Question {turn}").start().end(output="Answer")
    for _ in range(2):
        evaluators.evaluate_runs(tel, evaluators.sessions(exporter), [agentcore.judge("session")])
    assert [len(prompts_in(body)) for body in agentcore.sent()] == [3]
    assert [scores(session) for session in evaluators.sessions(exporter)] == [[("Judge", 1)]]


@pytest.mark.usefixtures("one_batch")
def test_a_label_gets_a_name_that_google_takes(serve):
    with google(service := serve(), region="us-central1", metric_labels=["cost-center"]) as tel:
        tel.dispatch("helper", labels={"cost-center": "a"}).start().end()
    (sent,) = taken(service, "/v1/metrics")
    assert b"cost_center" in sent.body and b"cost-center" not in sent.body


def test_a_log_record_keeps_to_googles_limits_and_states_what_it_lacks(serve, monkeypatch):
    dummy = pytest.importorskip("google.oauth2.credentials").Credentials("dummy")
    service = serve()
    logs = export.logger_provider("google", endpoint=service.url, project="shop", credentials=dummy)
    chats_logged(monkeypatch, logs, ["注文" * 15_000])
    (record,) = log_records(service)
    assert record.ByteSize() < 65_536
    assert "gen_ai.input.messages.omitted_chars" in [pair.key for pair in record.attributes]


def test_the_sink_for_scores_leaves_late_scores_to_the_providers_exporters(langfuse):
    service = langfuse()
    tel, _, exporter = recording(sinks=[backends.scores("langfuse")])
    with tel.dispatch("helper") as agent:
        pass
    tel.score("helpful", 1, target=agent)
    tel.close()
    assert scores(runs(exporter)[0]) == [("helpful", 1)] and taken(service, "/scores")
