import datetime
import json
import sys

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.cli import runspan, spans_of
from support.receivers import Reply, free_port, spans_in, values
from support.scripted import everything, support_run
from support.traced import EVERYTHING, shape

from runspan import Privacy, Telemetry, events, export

RESULT, WRAPPING = "gen_ai.tool.call.result", len('{"result":""}')


def send(destination, run=support_run, privacy=EVERYTHING, **options):
    """Traces `run` to the destination, and returns the faults that were reported."""
    faults = []
    provider = export.provider(destination, service_name="shop", on_error=faults.append, **options)
    with Telemetry(provider, privacy=privacy) as tel:
        run(tel)
    provider.shutdown()
    return list(map(str, faults))


def results(*sizes):
    def run(tel):
        with tel.dispatch("a"):
            for size in sizes:
                tel.tool("t").start().end(output="x" * size)

    return run


@pytest.mark.parametrize("destination", ["otlp", "jaeger", "tempo"])
@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_every_span_arrives_with_its_parent(http, grpc, monkeypatch, destination, protocol):
    receiver = grpc if protocol == "grpc" else http
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
    assert send(destination) == []
    ids = {span.span_id for span in receiver.spans}
    assert len(ids) == 9
    assert [s.name for s in receiver.spans if s.parent_span_id not in ids] == [
        "invoke_workflow support"
    ]
    assert values(receiver.requests[0].resource_spans[0].resource)["service.name"] == "shop"


def test_50_spans_of_200_kb_pass_a_4_mib_receiver(grpc):
    privacy = Privacy(tool_content=True, max_content_chars=200_000)
    assert send("otlp", results(*[200_000] * 50), privacy, endpoint=grpc.url, protocol="grpc") == []
    found = [json.loads(values(span).get(RESULT, "{}")).get("result", "") for span in grpc.spans]
    assert sum(map(len, found)) == 50 * 200_000


@pytest.mark.parametrize("size", [10_000_000, 20_000_000])
@pytest.mark.parametrize("limit", [65_536, 10**8])
def test_huge_result_is_stated_and_costs_its_neighbours_nothing(grpc, size, limit):
    run, privacy = results(size, *[10] * 49), Privacy(tool_content=True, max_content_chars=limit)
    assert send("otlp", run, privacy, endpoint=grpc.url, protocol="grpc") == []
    assert len(grpc.spans) == 51
    (stated,) = [v for k, v in values(grpc.spans[0]).items() if k.endswith("omitted_chars")]
    assert stated == size + WRAPPING * (size < limit)


def test_tempo_gets_no_value_that_it_would_cut(http):
    send("tempo", results(2048 - WRAPPING, 2049 - WRAPPING), endpoint=http.url)
    whole, left_out, _ = map(values, http.spans)
    assert len(whole[RESULT]) == 2048
    assert left_out[f"{RESULT}.omitted_chars"] == 2049


@pytest.mark.parametrize("protocol", ["http", "grpc"])
@pytest.mark.usefixtures("one_batch")
def test_partial_success_is_reported(http, grpc, protocol):
    grpc.reply = ExportTraceServiceResponse(partial_success={"rejected_spans": 2})
    http.replies.append(Reply(body=grpc.reply.SerializeToString()))
    (fault,) = send("otlp", endpoint=(grpc if protocol == "grpc" else http).url, protocol=protocol)
    assert fault.startswith("2 spans did not reach")


def test_google_token_is_renewed_in_mid_run(http, monkeypatch):
    oauth = pytest.importorskip("google.oauth2.credentials")
    monkeypatch.setenv("GOOGLE_CLOUD_QUOTA_PROJECT", "payer")
    valid = ["first"]

    def google(request):
        if request.path == "/token":
            return Reply(body=json.dumps({"access_token": valid[0], "expires_in": 3600}).encode())
        return Reply(200 if request.headers["Authorization"] == f"Bearer {valid[0]}" else 401)

    def run(tel):
        support_run(tel)
        tel.flush()
        valid[0] = "second"
        for _ in range(100):
            support_run(tel)

    http.answer = google
    client = {"client_id": "id", "client_secret": "secret", "token_uri": f"{http.url}/token"}
    credentials = oauth.Credentials("first", refresh_token="refresh", **client)
    assert send("google", run, endpoint=http.url, project="p", credentials=credentials) == []
    assert len(http.spans) == 909
    assert http.seen[0].headers["x-goog-user-project"] == "payer"
    for request in http.requests:
        assert values(request.resource_spans[0].resource)["gcp.project_id"] == "p"
        assert sum(len(span.attributes) for span in spans_in([request])) <= 8192


def test_xray_requests_are_signed_and_within_its_span_size(http):
    auth = pytest.importorskip("botocore.auth")
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    privacy = Privacy(tool_content=True, max_content_chars=10**6)
    assert send("xray", results(300_000), privacy, endpoint=http.url, region="eu-west-1") == []
    assert [span.ByteSize() < 200_000 for span in http.spans] == [True, True]
    ((path, headers, body),) = http.seen
    covered = {name: headers[name] for name in ("Content-Type", "X-Amz-Date")}
    again = AWSRequest("POST", http.url + path, covered, body)
    again.context["timestamp"] = headers["X-Amz-Date"]
    signer = auth.SigV4Auth(Credentials("testing", "testing"), "xray", "eu-west-1")
    signed = signer.signature(signer.string_to_sign(again, signer.canonical_request(again)), again)
    assert headers["Authorization"].endswith(f"Signature={signed}")


def test_span_outside_xrays_window_is_counted_and_the_rest_arrive(http):
    pytest.importorskip("boto3")

    def run(tel):
        old = datetime.datetime.now() - datetime.timedelta(days=15)
        tel.emit(events.Started("1", events.Task("old"), time_ns=int(old.timestamp()) * 10**9))
        tel.emit(events.Ended("1"))
        support_run(tel)

    assert "1 spans did not reach" in send("xray", run, endpoint=http.url)[0]
    assert len(http.spans) == 9


def test_file_has_the_spans_exactly(cap, tel, tmp_path):
    everything(tel)
    export.JsonFileExporter(tmp_path / "out").export(cap.spans)
    assert shape(spans_of(tmp_path / "out")) == shape(cap.spans)


@pytest.mark.parametrize("destination", ["otlp", "file"])
def test_metrics_and_logs_go_the_same_way(http, tmp_path, destination):
    options = {"endpoint": http.url} if destination == "otlp" else {"path": tmp_path / "out"}
    meters = export.meter_provider(destination, **options)
    loggers = export.logger_provider(destination, **options)
    with Telemetry(meter_provider=meters, logger_provider=loggers) as tel:
        tel.score("helpful", 1, target=support_run(tel))
    meters.shutdown()
    loggers.shutdown()
    sent = b"".join(
        [r.body for r in http.seen] + [file.read_bytes() for file in tmp_path.iterdir()]
    )
    assert b"runspan.task.executions" in sent
    assert b"helpful" in sent


@pytest.mark.parametrize(
    ("destination", "options", "message"),
    [
        ("zipkin", {}, "'otlp', 'jaeger'"),
        ("otlp", {"project": "p"}, "it has: endpoint"),
        ("otlp", {"endpoint": "ftp://127.0.0.1"}, "http"),
        ("otlp", {"headers": {"a": "b\r\nc: d"}}, "one line"),
        ("otlp", {"limits": "small"}, "tempo"),
    ],
)
def test_wrong_option_fails_at_set_up(destination, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        export.provider(destination, **options)


def test_google_names_what_is_missing(monkeypatch, tmp_path):
    oauth = pytest.importorskip("google.oauth2.credentials")
    with pytest.raises(ValueError, match="project"):
        export.provider("google", credentials=oauth.Credentials("dummy"))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "absent.json"))
    with pytest.raises(ValueError, match="credentials"):
        export.provider("google", project="p")


@pytest.mark.parametrize(("destination", "module"), [("xray", "boto3"), ("google", "google.auth")])
def test_missing_extra_names_its_install_command(monkeypatch, destination, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r"pip install .*\[(aws|google)\]"):
        export.provider(destination)


@pytest.mark.parametrize("reachable", [True, False])
def test_command_exits_1_with_a_count_when_the_endpoint_fails(http, monkeypatch, reachable):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1")
    http.answer = lambda request: Reply(401)
    done = runspan(
        "demo", "--endpoint", http.url if reachable else f"http://127.0.0.1:{free_port()}"
    )
    assert done.exit_code == 1
    assert "spans did not reach" in done.stderr
    assert ("401" if reachable else "ConnectionError") in done.stderr


def test_flush_reaches_a_processor_that_was_added_after_the_telemetry(cap):
    exporter = InMemorySpanExporter()
    cap.provider.add_span_processor(BatchSpanProcessor(exporter))
    support_run(cap.telemetry)
    assert cap.provider.force_flush()
    assert len(exporter.get_finished_spans()) == 9
