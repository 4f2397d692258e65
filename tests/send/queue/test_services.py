"""Sending, as the services and OTLP describe it. Every service is a stand-in on loopback."""

import contextlib
import datetime
import ipaddress
import os
import socket
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from support import needs
from support.services import ACCEPTED, as_json, scored_run, scores_at, spans_at, taken

import runspan
from runspan import export

CONTENT = runspan.Privacy(content=True)


def test_forty_scores_fit_a_plan_of_thirty_requests_a_minute(langfuse):
    def answer(request):
        spent = "/scores" in request.path and len(taken(service, "/scores")) >= 30
        return as_json({}, 429, **{"retry-after": 60}) if spent else as_json({})

    service = langfuse(answer)
    tel = runspan.connect("langfuse", on_error=lambda error: None)
    scored_run(tel, 40)
    tel.close()
    assert len(scores_at(service)) == 40


@pytest.mark.parametrize(
    ("name", "value"), [("OTEL_SDK_DISABLED", "true"), ("LANGFUSE_TRACING_ENABLED", "false")]
)
def test_nothing_is_sent_when_tracing_is_switched_off(langfuse, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    service = langfuse()
    with runspan.connect("langfuse", privacy=CONTENT) as tel:
        scored_run(tel)
    assert [request.path for request in service.requests] == []


@pytest.fixture
def own_authority(tmp_path):
    """A certificate for 127.0.0.1 that nobody trusts: its `.path`, and a server's `.context`."""
    x509 = pytest.importorskip("cryptography.x509")
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.timezone.utc)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "stand-in")])
    hour, address = datetime.timedelta(hours=1), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - hour, now + hour)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, path, key_path = serialization.Encoding.PEM, tmp_path / "ca.pem", tmp_path / "key.pem"
    path.write_bytes(certificate.public_bytes(pem))
    key_path.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path, key_path)
    return SimpleNamespace(path=str(path), context=context)


def mlflow_answer(request, stage="active"):
    if "get-by-name" in request.path:
        return as_json({"experiment": {"experiment_id": "7", "lifecycle_stage": stage}})
    return ACCEPTED if request.path == "/v1/traces" else as_json({})


@pytest.mark.parametrize(
    "name",
    [
        "OTEL_EXPORTER_OTLP_CERTIFICATE",
        "MLFLOW_TRACKING_SERVER_CERT_PATH",
        "MLFLOW_TRACKING_INSECURE_TLS",
    ],
)
def test_mlflow_is_reached_behind_a_private_certificate(serve, own_authority, monkeypatch, name):
    monkeypatch.setenv(name, "true" if "INSECURE" in name else own_authority.path)
    service = serve(mlflow_answer, tls=own_authority.context)
    tel = runspan.connect("mlflow", endpoint=service.url, timeout_s=3, on_error=lambda error: None)
    scored_run(tel)
    tel.close(5)
    assert "invoke_agent helper" in spans_at(service)
    assert len(taken(service, "/assessments")) == 1


def test_mlflow_experiment_that_was_deleted_is_reported(serve):
    service, faults = serve(lambda request: mlflow_answer(request, "deleted")), []
    with runspan.connect("mlflow", endpoint=service.url, on_error=faults.append) as tel:
        scored_run(tel, 0)
    assert any("deleted" in str(fault) for fault in faults)


def phoenix_with_no_graphql(request):
    if request.path == "/graphql":
        return 403, "text/html", b"<h1>Forbidden</h1>"
    return ACCEPTED if request.path == "/v1/traces" else as_json({})


def test_phoenix_needs_no_graphql_to_list_the_score_of_a_run_that_just_ended(serve):
    service, provider = serve(phoenix_with_no_graphql), TracerProvider()
    with runspan.connect("phoenix", endpoint=service.url, tracer_provider=provider) as tel:
        with provider.get_tracer("web").start_as_current_span("POST /ask"):
            scored_run(tel)
        assert tel.flush().ok
    assert len(taken(service, "/v1/trace_annotations")) == 1


def test_late_scores_land_and_say_once_that_phoenix_has_no_graphql(serve, caplog):
    service = serve(phoenix_with_no_graphql)
    with runspan.connect("phoenix", endpoint=service.url) as tel:
        for name in ("helpful", "polite"):
            tel.score(name, 1, target=runspan.Ref("a" * 32, "b" * 16))
            assert tel.flush().ok
    assert len(taken(service, "/v1/span_annotations")) == 2
    assert caplog.text.count("/graphql gave no answer") == 1


@pytest.fixture
def serve_grpc():
    """`serve_grpc(answer)` takes any method. `answer(body, context)` may abort the call."""
    grpc, servers = pytest.importorskip("grpc"), []

    def start(answer=lambda body, context: None):
        bodies = []

        def handle(body, context):
            answer(body, context)
            bodies.append(body)
            return b""

        class Anything(grpc.GenericRpcHandler):
            def service(self, details):
                return grpc.unary_unary_rpc_method_handler(handle)

        servers.append(server := grpc.server(ThreadPoolExecutor(1), [Anything()]))
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        return SimpleNamespace(port=port, url=f"http://127.0.0.1:{port}", bodies=bodies)

    yield start
    for server in servers:
        server.stop(0)


def test_phoenix_variable_that_names_its_grpc_port_works_or_is_explained(serve_grpc, monkeypatch):
    service = serve_grpc()
    monkeypatch.setenv("PHOENIX_GRPC_PORT", str(service.port))
    monkeypatch.setenv("PHOENIX_COLLECTOR_ENDPOINT", service.url)
    try:
        tel = runspan.connect("phoenix", timeout_s=2, on_error=lambda error: None)
    except ValueError as error:
        assert "gRPC" in str(error)
    else:
        scored_run(tel, 0)
        tel.close(5)
        assert service.bodies


def test_spans_wait_for_a_throttle_that_outlasts_the_timeout(serve):
    def answer(request):
        opens = (service.requests or [request])[0].time + 3
        return ACCEPTED if request.time >= opens else (429, {"retry-after": 3}, b"")

    service = serve(answer)
    tel = runspan.connect("otlp", endpoint=service.url, timeout_s=2, on_error=lambda error: None)
    for number in range(4):
        with tel.dispatch(f"agent-{number}"):
            time.sleep(0.5)
    time.sleep(2)
    tel.close()
    refused = [r for r in service.requests if r.status == 429 and "traces" in r.path]
    assert (len(spans_at(service)), len(refused)) == (4, 1)


def send_a_record(provider):
    needs.opentelemetry("1.38")
    provider.get_logger("shop").emit(body="An order was placed.")
    provider.shutdown()


def send_big_records(provider):
    """Four records, in one batch that is over 4 MiB."""
    needs.opentelemetry("1.38")
    logger = provider.get_logger("shop")
    for number in range(4):
        logger.emit(body=str(number) * 1_500_000)
    provider.shutdown()


def first_letters(bodies):
    return sorted(
        record.body.string_value[0]
        for body in bodies
        for resource in ExportLogsServiceRequest.FromString(body).resource_logs
        for scope in resource.scope_logs
        for record in scope.log_records
    )


def send_a_point(provider):
    provider.get_meter("shop").create_counter("orders").add(1)
    provider.shutdown()


SIGNALS = pytest.mark.parametrize(
    ("make", "send"),
    [(export.logger_provider, send_a_record), (export.meter_provider, send_a_point)],
    ids=["logs", "metrics"],
)


@SIGNALS
def test_compression_variable_holds_for_every_signal(serve, monkeypatch, make, send):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    service = serve()
    send(make(endpoint=service.url))
    assert {request.headers.get("content-encoding") for request in service.requests} == {"gzip"}


@SIGNALS
@pytest.mark.parametrize("trouble", ["503", "nobody listens", "gRPC refusal"])
def test_lost_metrics_and_records_are_reported(serve, serve_grpc, make, send, trouble):
    faults, options = [], {}
    with contextlib.closing(socket.socket()) as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        if trouble == "503":
            url = serve(lambda request: (503, {}, b"")).url
        elif trouble == "gRPC refusal":
            code = pytest.importorskip("grpc").StatusCode.UNAUTHENTICATED
            url = serve_grpc(lambda body, context: context.abort(code, "no key")).url
            options["protocol"] = "grpc"
        send(make(endpoint=url, timeout_s=1, on_error=faults.append, **options))
    assert faults


def test_later_part_of_a_split_request_is_tried_again(serve):
    service = serve(lambda request: (503, {}, b"") if len(service.requests) == 1 else ACCEPTED)
    send_big_records(export.logger_provider(endpoint=service.url, on_error=lambda error: None))
    assert first_letters(each.body for each in taken(service, "/v1/logs")) == list("0123")


def test_credential_provider_variable_signs_the_requests(serve, tmp_path):
    (tmp_path / "shop_keys.py").write_text(
        "import requests\n"
        "def session():\n"
        "    made = requests.Session()\n"
        "    made.headers['authorization'] = 'Bearer dummy'\n"
        "    return made\n"
    )
    (record := tmp_path / "shop_keys-1.dist-info").mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: shop-keys\nVersion: 1\n")
    points = "[opentelemetry_otlp_credential_provider]\nshop = shop_keys:session\n"
    (record / "entry_points.txt").write_text(points)
    service = serve()
    variables = {
        "PYTHONPATH": str(tmp_path),
        "OTEL_EXPORTER_OTLP_ENDPOINT": service.url,
        "OTEL_PYTHON_EXPORTER_OTLP_HTTP_CREDENTIAL_PROVIDER": "shop",
    }
    code = "import runspan\nwith runspan.connect('otlp') as tel, tel.dispatch('helper'): pass"
    subprocess.run([sys.executable, "-c", code], env=os.environ | variables, check=True)
    assert {each.headers.get("authorization") for each in service.requests} == {"Bearer dummy"}
