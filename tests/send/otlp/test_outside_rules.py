"""What Google, AWS and OpenTelemetry's specification ask of a sender."""

import json
import os
import subprocess
import sys

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from support.needs import FIXTURES
from support.services import chats_logged, log_records, one

import runspan
from runspan import export

STREAM = FIXTURES / "agents" / "codex-exec.jsonl"


def one_run(provider):
    with runspan.Telemetry(provider) as tel, tel.dispatch("helper"):
        pass
    provider.shutdown()


def command_line(*arguments, **variables):
    command = [sys.executable, "-m", "runspan", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


def spans_in(path):
    return [
        span
        for line in path.read_text().splitlines()
        for resource in json.loads(line)["resourceSpans"]
        for scope in resource["scopeSpans"]
        for span in scope["spans"]
    ]


def google_options(service, **options):
    credentials = pytest.importorskip("google.oauth2.credentials").Credentials(token="dummy")
    return {"endpoint": service.url, "project": "shop", "credentials": credentials, **options}


def metrics_sent_to_google(service, tools):
    meters = export.meter_provider("google", **google_options(service, region="europe-west1"))
    with runspan.Telemetry(TracerProvider(), meter_provider=meters) as tel:
        for number in range(tools):
            tel.tool(f"tool_{number}").start().end()
    meters.shutdown()
    return [ExportMetricsServiceRequest.FromString(request.body) for request in service.requests]


def test_google_metrics_have_a_location(serve):
    resource = metrics_sent_to_google(serve(), tools=1)[0].resource_metrics[0].resource
    found = {pair.key: pair.value.string_value for pair in resource.attributes}
    assert "europe-west1" in (found.get("location"), found.get("cloud.region"))


def test_google_gets_at_most_200_points_a_request(serve):
    requests = [
        [
            point
            for resource in request.resource_metrics
            for scope in resource.scope_metrics
            for metric in scope.metrics
            for point in getattr(metric, metric.WhichOneof("data")).data_points
        ]
        for request in metrics_sent_to_google(serve(), tools=250)
    ]
    labels = {
        pair.value.string_value for points in requests for p in points for pair in p.attributes
    }
    assert labels >= {f"tool_{number}" for number in range(250)}
    assert max(map(len, requests)) <= 200


def test_google_credentials_that_need_scopes_get_them(serve):
    base = pytest.importorskip("google.auth.credentials")

    class ServiceAccount(base.Scoped, base.Credentials):
        """Its token names its scopes."""

        requires_scopes = property(lambda self: not self._scopes)

        def with_scopes(self, scopes, default_scopes=None):
            copy = ServiceAccount()
            copy._scopes = scopes or default_scopes
            return copy

        def refresh(self, request):
            self.token = ",".join(self._scopes or ["no-scope"])

    service = serve()
    one_run(export.provider("google", **google_options(service, credentials=ServiceAccount())))
    assert (
        "https://www.googleapis.com/auth/cloud-platform"
        in service.requests[0].headers["authorization"]
    )


def test_xray_s_reason_for_a_refusal_reaches_the_user(aws):
    from google.rpc.status_pb2 import Status

    reason = "The OTLP API is supported with CloudWatch Logs as a Trace Segment Destination."
    body, heard = Status(code=3, message=reason).SerializeToString(), []
    service = aws(lambda request: (400, "application/x-protobuf", body))
    one_run(
        export.provider("xray", region="eu-west-1", endpoint=service.url, on_error=heard.append)
    )
    assert reason in " ".join(map(str, heard))


def test_cloudwatch_gets_log_requests_of_at_most_1_mib(aws, monkeypatch):
    service = aws()
    logs = export.logger_provider(
        "xray", region="ca-central-1", log_group="agents", endpoint=service.url
    )
    chats_logged(monkeypatch, logs, [f"{number} " + "word " * 12_000 for number in range(20)])
    assert len(log_records(service)) == 20
    assert max(len(request.body) for request in service.requests) <= 1_048_576


@pytest.mark.parametrize("destination", ["otlp", "google"])
def test_key_for_the_variables_endpoint_goes_to_no_other(serve, monkeypatch, destination):
    vendor, named = serve(), serve()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", vendor.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-vendor-key=dummy")
    options = google_options(named) if destination == "google" else {"endpoint": named.url}
    one_run(export.provider(destination, **options))
    one_run(export.provider("otlp"))
    assert vendor.requests[0].headers["x-vendor-key"] == "dummy"
    assert named.requests[0].headers["x-vendor-key"] is None


@pytest.mark.parametrize(
    "variable",
    [{"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}, {"OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "4096"}],
    ids=str,
)
def test_exec_runs_and_traces_its_command_whatever_a_variable_says(serve, variable):
    service = serve()
    done = command_line(
        "exec", "--", "cat", STREAM, OTEL_EXPORTER_OTLP_ENDPOINT=service.url, **variable
    )
    assert (done.returncode, done.stdout) == (0, STREAM.read_text()), done.stderr
    assert service.requests


def test_traces_exporter_none_sends_nothing_to_the_variables_endpoint(serve):
    service = serve()
    done = command_line(
        "import", STREAM, OTEL_EXPORTER_OTLP_ENDPOINT=service.url, OTEL_TRACES_EXPORTER="none"
    )
    assert (done.returncode, len(service.requests)) == (0, 0)


def test_exec_tells_its_command_which_span_it_runs_under(tmp_path):
    out, script = tmp_path / "out.json", 'printf %s "$TRACEPARENT" > "$1"; cat "$2"'
    command_line(
        "exec", "--otlp-json", out, "--", "sh", "-c", script, "sh", tmp_path / "heard", STREAM
    )
    ours = {f"00-{span['traceId']}-{span['spanId']}" for span in spans_in(out)}
    assert (tmp_path / "heard").read_text()[:-3] in ours


def test_tracestate_survives_a_hop_through_a_refs_headers(recorded):
    upstream = {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01", "tracestate": "ot=th:8,acme=7"}
    (first, _), (second, spans) = recorded(), recorded()
    with first.dispatch("front", parent=upstream) as front:
        headers = front.ref.headers()
    second.dispatch("back", parent=headers).start().end()
    assert one(spans, "invoke_agent back").context.trace_state.to_header() == upstream["tracestate"]


def test_json_file_keeps_an_instrumentation_scopes_attributes(tmp_path):
    provider = export.provider("file", path=tmp_path / "out.json")
    provider.get_tracer("another", attributes={"acme.flavour": "mint"}).start_span("work").end()
    provider.shutdown()
    scope = json.loads((tmp_path / "out.json").read_text())["resourceSpans"][0]["scopeSpans"][0][
        "scope"
    ]
    assert scope.get("attributes") == [{"key": "acme.flavour", "value": {"stringValue": "mint"}}]
