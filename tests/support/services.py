"""Stand-ins for outside services, and one run to send to them."""

import functools
import gzip
import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider

import runspan

ACCEPTED = (200, {"content-type": "application/x-protobuf"}, b"")


def as_json(body, status=200, **headers):
    return status, {"content-type": "application/json", **headers}, json.dumps(body).encode()


@pytest.fixture
def serve():
    """`serve(answer)` has `.url` and `.requests`. `answer(request)` gives status, headers, body.

    In place of the headers, it may give the content type.
    """
    servers = []

    def start(answer=lambda request: ACCEPTED, tls=None):
        requests = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                if self.headers.get("content-encoding") == "gzip":
                    body = gzip.decompress(body)
                request = SimpleNamespace(
                    path=self.path, headers=self.headers, body=body, time=time.monotonic()
                )
                request.query = dict(parse_qsl(urlsplit(self.path).query))
                request.status, headers, reply = answer(request)
                headers = {"content-type": headers} if isinstance(headers, str) else headers
                requests.append(request)
                self.send_response(request.status)
                for name, value in {**headers, "content-length": len(reply)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(reply)

            do_GET = do_POST

            def log_message(self, *args):
                pass

        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        if tls is not None:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        return SimpleNamespace(url=url, requests=requests)

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def taken(service, word):
    return [each for each in service.requests if word in each.path and each.status < 300]


def spans_at(service):
    """Each accepted span's attributes, by the span's name."""
    return {
        span.name: {
            pair.key: getattr(pair.value, pair.value.WhichOneof("value"))
            for pair in span.attributes
        }
        for request in taken(service, "/v1/traces")
        for resource in ExportTraceServiceRequest.FromString(request.body).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    }


def scores_at(service):
    """Langfuse takes one score or a list of them."""
    bodies = [json.loads(request.body) for request in taken(service, "/scores")]
    return [score for body in bodies for score in (body if type(body) is list else [body])]


def scored_run(tel, count=1):
    with tel.dispatch("helper") as agent:
        pass
    for number in range(count):
        tel.score(f"check {number}", 1.0, target=agent, explanation="It found the order.")


@pytest.fixture
def langfuse(monkeypatch, serve):
    def start(answer=lambda request: as_json({}), **options):
        service = serve(answer, **options)
        monkeypatch.setenv("LANGFUSE_BASE_URL", service.url)
        monkeypatch.setenv("LANGFUSE_PUBLIC_KEY", "pk-dummy")
        monkeypatch.setenv("LANGFUSE_SECRET_KEY", "sk-dummy")
        return service

    return start


@pytest.fixture
def aws(monkeypatch, serve):
    """`serve`, for which every boto3 session has dummy keys and every client that address."""
    boto3 = pytest.importorskip("boto3")
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    monkeypatch.setattr(boto3, "Session", functools.partial(boto3.Session, **keys))
    for name, value in keys.items():
        monkeypatch.setenv(name.upper(), value)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, os.devnull)

    def start(*answer):
        service = serve(*answer)
        monkeypatch.setenv("AWS_ENDPOINT_URL", service.url)
        return service

    return start


def one(spans, prefix):
    (span,) = [span for span in spans() if span.name.startswith(prefix)]
    return span


def chats_logged(monkeypatch, logs, texts):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_CONTENT", "EVENT_ONLY")
    with runspan.Telemetry(TracerProvider(), logger_provider=logs) as tel:
        for text in texts:
            tel.chat("m", provider="openai", input=text).start().end(output=text)
    logs.shutdown()


def log_records(service):
    return [
        record
        for request in service.requests
        for resource in ExportLogsServiceRequest.FromString(request.body).resource_logs
        for scope in resource.scope_logs
        for record in scope.log_records
    ]
