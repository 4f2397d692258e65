"""OTLP receivers on loopback that keep what they get, and can be told how to answer."""

import gzip
import socket
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as messages
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def spans_in(requests):
    return [
        span
        for request in requests
        for resource in request.resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]


def values(holder):
    """A protobuf span's or resource's attributes as a dict."""
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in holder.attributes}


class Request(NamedTuple):
    path: str
    headers: object
    body: bytes


class Reply(NamedTuple):
    status: int = 200
    body: bytes = b""
    headers: dict = {}


class HttpServer:
    """Gives its `replies` in order, then what `answer` says. `accepted` has what got a 200."""

    def __init__(self, answer=lambda request: Reply()):
        self.answer, self.replies = answer, deque()
        self.seen, self.accepted = [], []
        self.port = 0
        self.start()
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                zipped = self.headers.get("Content-Encoding") == "gzip"
                request = Request(
                    self.path, self.headers, gzip.decompress(body) if zipped else body
                )
                outer.seen.append(request)
                reply = outer.replies.popleft() if outer.replies else outer.answer(request)
                if reply.status == 200:
                    outer.accepted.append(request)
                self.send_response(reply.status)
                for header in {"Content-Length": len(reply.body), **reply.headers}.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(reply.body)

            do_GET = do_POST

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self._server.handle_error = lambda *arguments: None  # a client that hung up
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    @property
    def requests(self):
        parse = messages.ExportTraceServiceRequest.FromString
        return [parse(request.body) for request in self.accepted if request.path.endswith("traces")]

    @property
    def spans(self):
        return spans_in(self.requests)


class GrpcReceiver(service.TraceServiceServicer):
    """It has gRPC's default limit of 4 MiB to a request."""

    def __init__(self):
        self.requests, self.reply = [], messages.ExportTraceServiceResponse()
        self._server = grpc.server(ThreadPoolExecutor(2))
        service.add_TraceServiceServicer_to_server(self, self._server)
        self.url = f"http://127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def Export(self, request, context):
        self.requests.append(request)
        return self.reply

    def stop(self):
        self._server.stop(0).wait()

    @property
    def spans(self):
        return spans_in(self.requests)
