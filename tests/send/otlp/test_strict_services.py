"""Stand-ins that refuse what each service's own documentation says that it refuses."""

import json

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from support.cli import runspan
from support.receivers import Reply, values
from support.scripted import support_run

from runspan import Privacy, Telemetry, evaluators, export

PROTOBUF, JSON = {"Content-Type": "application/x-protobuf"}, {"Content-Type": "application/json"}
LOCATIONS = {"location", "cloud.availability_zone", "cloud.region"}


def invalid(message):
    return Reply(400, Status(code=3, message=message).SerializeToString(), PROTOBUF)


def points_in(request):
    return [
        (values(group.resource), point)
        for group in ExportMetricsServiceRequest.FromString(request.body).resource_metrics
        for scoped in group.scope_metrics
        for metric in scoped.metrics
        for point in getattr(metric, metric.WhichOneof("data")).data_points
    ]


def google_metrics(request):
    points = points_in(request)
    if len(points) > 200:
        return invalid("A maximum of 200 points can be written in a single request.")
    for resource, _ in points:
        if LOCATIONS.isdisjoint(resource) or "service.instance.id" not in resource:
            return invalid("Unrecognized region or location.")
    return Reply()


def test_google_takes_every_point_of_a_large_collection(http):
    oauth = pytest.importorskip("google.oauth2.credentials")
    http.answer, faults = google_metrics, []
    options = {"endpoint": http.url, "project": "p", "credentials": oauth.Credentials("dummy")}
    with pytest.raises(ValueError, match="region="):
        export.meter_provider("google", **options)
    meters = export.meter_provider("google", region="us-east1", on_error=faults.append, **options)
    tel = Telemetry(meter_provider=meters)
    for number in range(450):
        tel.tool(f"tool {number}").start().end()
    meters.shutdown()
    assert (http.accepted, faults) == (http.seen, [])
    tools = {values(point).get("gen_ai.tool.name") for r in http.seen for _, point in points_in(r)}
    assert len(tools - {None}) == 450


def test_xray_without_transaction_search_is_quoted(http):
    pytest.importorskip("boto3")
    reason = "The OTLP API is supported with CloudWatch Logs as a Trace Segment Destination."
    http.answer, faults = lambda request: invalid(reason), []
    provider = export.provider("xray", endpoint=http.url, on_error=faults.append)
    support_run(Telemetry(provider))
    provider.shutdown()
    assert reason in str(faults[0])


def test_cloudwatch_takes_every_large_log_record(http):
    pytest.importorskip("boto3")
    http.answer = lambda request: Reply(413 if len(request.body) > 1_048_576 else 200)
    loggers = export.logger_provider("xray", endpoint=http.url, log_group="agents")
    privacy = Privacy(content=True, max_content_chars=200_000)
    with Telemetry(logger_provider=loggers, privacy=privacy) as tel, tel.dispatch("a"):
        for number in range(16):
            tel.score(f"score {number}.", 1, explanation="word " * 30_000)
    loggers.shutdown()
    sent = b"".join(request.body for request in http.accepted)
    assert http.accepted == http.seen
    assert all(f"score {number}.".encode() in sent for number in range(16))


def test_agentcore_judges_more_tools_than_one_call_returns(cap, tel, http):
    pytest.importorskip("boto3")
    with tel.dispatch("helper", session="s-1"):
        for _ in range(25):
            tel.tool("lookup").start().end()
    tools = [f"{span.context.span_id:016x}" for span in cap.named("execute_tool lookup")]

    def agentcore(request):
        if not request.body:
            return Reply(body=b'{"level": "TOOL_CALL"}')
        named = json.loads(request.body).get("evaluationTarget", {}).get("spanIds")
        if len(named or ()) > 10:
            kind = {"x-amzn-ErrorType": "ValidationException"}
            return Reply(400, b'{"message": "at most 10 ids"}', JSON | kind)
        about = [{"spanContext": {"spanId": span_id}} for span_id in named or tools]
        results = [{"evaluatorName": "fit", "value": 1, "context": each} for each in about]
        return Reply(body=json.dumps({"evaluationResults": results[-10:]}).encode())

    http.answer = agentcore
    judgements = evaluators.AgentCore("Builtin.Fit", endpoint_url=http.url)(cap.spans)
    assert [judgement.span_id for judgement in judgements] == tools


def test_variables_headers_go_only_to_the_variables_endpoint(http, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "vendor-key=canary")
    provider = export.provider("otlp", endpoint=http.url, headers={"own": "1"})
    support_run(Telemetry(provider))
    provider.shutdown()
    assert (http.seen[0].headers["own"], http.seen[0].headers["vendor-key"]) == ("1", None)


def test_exporter_none_sends_nothing_unasked(http, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", http.url)
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "none")
    assert (runspan("demo").exit_code, http.seen) == (0, [])
