"""Stand-ins for outside services, and one run to send to them."""

import functools
import gzip
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.sdk.trace import TracerProvider

import runspan


@pytest.fixture
def serve():
    """`serve(answer)` has `.url` and `.requests`. `answer(request)` gives (status, type, body)."""
    servers = []

    def start(answer=lambda request: (200, "application/x-protobuf", b"")):
        requests = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                if self.headers.get("content-encoding") == "gzip":
                    body = gzip.decompress(body)
                requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
                status, kind, reply = answer(requests[-1])
                self.send_response(status)
                self.send_header("content-type", kind)
                self.send_header("content-length", str(len(reply)))
                self.end_headers()
                self.wfile.write(reply)

            do_GET = do_POST

            def log_message(self, *args):
                pass

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=(0.02,), daemon=True).start()
        return SimpleNamespace(url=f"http://127.0.0.1:{servers[-1].server_port}", requests=requests)

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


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
