"""Back ends' downloads and other tracers' OTLP, through the command line."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support.cli import runspan
from support.imports import (
    START,
    imported,
    printed,
    stamp,
    written_by_import,
)
from support.needs import FIXTURES

KEY = "sk-proj-" + "Zy9xW8vU7t" * 5  # made up
TRACE, AGENT, CHAT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331", "00f067aa0ba902b7"
MESSAGES = json.dumps([{"role": "user", "parts": [{"type": "text", "content": f"Order 7 {KEY}"}]}])
FOREIGN = {
    AGENT: ("invoke_agent shop", None, {"gen_ai.operation.name": "invoke_agent"}),
    CHAT: ("chat gpt-5", AGENT, {
        "gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-5",
        "gen_ai.usage.input_tokens": 100, "gen_ai.request.temperature": 0.5,
        "gen_ai.input.messages": MESSAGES,
    }),
}  # fmt: skip


def otlp(**chat):
    def typed(value):
        name = {str: "stringValue", int: "intValue", float: "doubleValue"}[type(value)]
        return {name: str(value) if name == "intValue" else value}

    spans = [
        {"traceId": TRACE, "spanId": id, "parentSpanId": parent or "", "name": name}
        | {"startTimeUnixNano": str(START * 10**9), "endTimeUnixNano": str((START + 2) * 10**9)}
        | {"attributes": [{"key": key, "value": typed(value)} for key, value in pairs.items()]}
        | ({"kind": 3, "status": {"code": 2}, **chat} if parent else {"kind": 1})
        for id, (name, parent, pairs) in FOREIGN.items()
    ]
    resource = {"attributes": [{"key": "service.name", "value": typed("shop")}]}
    scoped = {"scope": {"name": "library"}, "spans": spans}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [scoped]}]}


def jaeger():
    def tags(pairs):
        types = {str: "string", int: "int64", float: "float64", bool: "bool"}
        return [{"key": k, "type": types[type(v)], "value": v} for k, v in pairs.items()]

    failed = {"span.kind": "client", "error": True, "otel.status_code": "ERROR"}
    spans = [
        {"traceID": TRACE, "spanID": id, "operationName": name, "processID": "p1", "logs": []}
        | {"startTime": START * 10**6, "duration": 2 * 10**6}
        | {
            "references": [{"refType": "CHILD_OF", "traceID": TRACE, "spanID": parent}]
            if parent
            else []
        }
        | {"tags": tags(pairs | {"otel.scope.name": "library"} | (failed if parent else {}))}
        for id, (name, parent, pairs) in FOREIGN.items()
    ]
    trace = {
        "traceID": TRACE,
        "spans": spans,
        "processes": {"p1": {"serviceName": "shop", "tags": []}},
    }
    return {"data": [trace], "total": 0, "limit": 0, "offset": 0, "errors": None}


def document(path, value):
    path.write_text(json.dumps(value, indent=2))
    return path


@pytest.mark.parametrize("command", ["show", "check"])
@pytest.mark.parametrize("form", ["jaeger", "tempo"])
def test_a_back_ends_download_reads_as_its_otlp_does(tmp_path, form, command):
    download = document(
        tmp_path / "download.json", jaeger() if form == "jaeger" else {"trace": otlp()}
    )
    wanted = runspan(command, document(tmp_path / "otlp.json", otlp()), "--json")
    found = runspan(command, download, "--json")
    assert "chat gpt-5" in wanted.stdout
    assert (found.exit_code, found.stdout, found.stderr) == (wanted.exit_code, wanted.stdout, "")


def test_a_null_double_costs_its_attribute_and_not_its_span(tmp_path):
    # JavaScript writes NaN as null.
    request = json.dumps(otlp()).replace('"doubleValue": 0.5', '"doubleValue": null')
    (tmp_path / "otlp.json").write_text(request)
    summary = json.loads(printed("show", tmp_path / "otlp.json", "--json"))["summary"]
    assert (summary["spans"], summary["input_tokens"]) == (2, 100)
    assert "chat gpt-5" in runspan("check", tmp_path / "otlp.json").stdout


def test_import_keeps_the_ids_times_and_figures_of_otlp(tmp_path):
    spans = {span.id: span for span in imported(document(tmp_path / "otlp.json", otlp()))}
    chat = spans[CHAT]
    assert len(spans) == 2 and (chat.trace, chat.parent_id, chat.name) == (
        TRACE,
        AGENT,
        "chat gpt-5",
    )
    assert (chat.start, chat.seconds, chat.is_error, chat.service) == (
        START * 10**9,
        2,
        True,
        "shop",
    )
    assert chat["gen_ai.usage.input_tokens"] == 100


def test_import_puts_the_content_of_otlp_through_the_gate(tmp_path):
    path = document(tmp_path / "otlp.json", otlp())
    closed, opened = written_by_import(path), written_by_import(path, "--content")
    assert "Order 7" not in closed and "Order 7" in opened and KEY not in closed + opened


WHOLE = json.dumps(otlp(), indent=2).encode()
LOGS = {"resourceLogs": [{"scopeLogs": [{"logRecords": [{"body": {"stringValue": "Hi"}}]}]}]}
IDS = b"\n\x10" + bytes.fromhex(TRACE) + b"\x12\x08" + bytes.fromhex(CHAT)
PROTOBUF = b"\n\x24\x12\x22\x12\x20" + IDS + b"\x2a\x02hi"  # a request with one span
UNREADABLE = {
    "cut off": (WHOLE[: len(WHOLE) // 2], r"cut off"),
    "logs only": (json.dumps(LOGS).encode(), r"\blogs\b"),
    "protobuf": (PROTOBUF, r"protobuf"),
    "bad id": (WHOLE.replace(TRACE.encode(), b"trace-1"), r"traceId"),
    "bad time": (
        WHOLE.replace(str(START * 10**9).encode(), stamp(0).encode()),
        r"startTimeUnixNano",
    ),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_a_refused_trace_is_told_why(tmp_path, name):
    data, cause = UNREADABLE[name]
    (path := tmp_path / "input").write_bytes(data)
    for command in ("show", "check", "import"):
        done = runspan(command, path)
        said = done.stderr.replace(str(path), "")
        assert done.exit_code == 1 and re.search(cause, said) and "Traceback" not in said, said


def test_a_receiver_that_refuses_spans_is_quoted():
    reason = b"project shop does not exist"

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            status = b"\x08\x03\x12" + bytes([len(reason)]) + reason  # a google.rpc.Status
            self.send_response(400)
            self.send_header("Content-Type", "application/x-protobuf")
            self.send_header("Content-Length", str(len(status)))
            self.end_headers()
            self.wfile.write(status)

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1/traces"
        done = runspan("import", FIXTURES / "agents" / "codex-exec.jsonl", "--endpoint", url)
        server.shutdown()
    assert done.exit_code == 1 and "400" in done.stderr and reason.decode() in done.stderr
