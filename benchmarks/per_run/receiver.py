"""A stand-in for every tracer's back end."""

import gzip
import json
from http.server import BaseHTTPRequestHandler


class Receiver(BaseHTTPRequestHandler):
    """Counts what comes, and says the least that each back end's client needs to hear."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        experiment = {"experiment_id": "1", "name": "bench", "lifecycle_stage": "active"}
        said = {
            "experiment": experiment,
            "project_name": "bench",
            "project_url": "http://127.0.0.1",
        }
        self.answer(b"3.19.0" if self.path == "/version" else json.dumps(said).encode(), "json")

    def do_POST(self):
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
            ExportTraceServiceRequest,
        )

        sent = body = self.body()
        if self.headers.get("content-encoding") == "gzip":
            body = gzip.decompress(sent)
        spans = 0
        if self.path.endswith("/v1/traces"):
            groups = ExportTraceServiceRequest.FromString(body).resource_spans
            spans = sum(len(scope.spans) for group in groups for scope in group.scope_spans)
        if not self.path.endswith("/metrics"):
            self.server.seen.update(bytes=len(body), wire=len(sent), spans=spans)
        if self.path.endswith("/mlflow/traces"):
            said = json.loads(body)
            said["trace"]["trace_info"].setdefault("tags", {})["mlflow.trace.spansLocation"] = (
                "TRACKING_STORE"
            )
            self.answer(json.dumps(said).encode(), "json")
        elif "json" in self.headers.get("content-type", "") or "mlflow" in self.headers.get(
            "user-agent", ""
        ):
            self.answer(b"{}", "json")
        else:
            self.answer(b"", "x-protobuf")

    def body(self):
        if "content-length" in self.headers:
            return self.rfile.read(int(self.headers["content-length"]))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(pieces)

    def answer(self, body, kind):
        self.send_response(200)
        self.send_header("content-type", f"application/{kind}")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
