"""Forks, signals and slow receivers neither stall the process nor lose its spans."""

import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Receiver(ThreadingHTTPServer):
    """Takes OTLP over HTTP and keeps connections alive. It answers only while `awake` is set."""

    request_queue_size = 64

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.server.awake.wait()
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                for scope in resource.scope_spans:
                    self.server.heard += [(self.client_address, s.name) for s in scope.spans]
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.heard, self.awake = [], threading.Event()
        self.awake.set()

    def handle_error(self, request, address):
        pass


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.awake.set()
        server.shutdown()


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        yield listening


def test_forked_workers_have_connections_of_their_own(printed, receiver):
    source = """
    import os, sys
    import runspan

    tel = runspan.Telemetry(runspan.export.provider("otlp", endpoint=sys.argv[1]))
    tel.task("parent").start().end()
    tel.flush()
    for name in ("first", "second"):
        if not os.fork():
            tel.task(name).start().end()
            tel.flush()
            os._exit(0)
        os.wait()
    print(0)
    """
    printed(source, receiver.url)
    assert [name for _, name in receiver.heard] == ["task parent", "task first", "task second"]
    assert len({connection for connection, _ in receiver.heard}) == 3


def test_close_in_a_sigterm_handler_returns_wherever_the_signal_lands(printed):
    """The signal is raised at every fifth call or return of a scope's life in turn."""
    source = """
    import itertools, signal, sys, time
    import runspan

    def stop(number, frame):
        began = time.monotonic()
        tel.close(timeout=4)
        waits.append(time.monotonic() - began)

    def count_down(frame, event, argument):
        if next(left) == 0:
            signal.raise_signal(signal.SIGTERM)

    signal.signal(signal.SIGTERM, stop)
    waits = []
    for moment in itertools.count(0, 5):
        provider = runspan.export.provider("file", path="spans.json")
        tel, left, before = runspan.Telemetry(provider), itertools.count(moment, -1), len(waits)
        sys.setprofile(count_down)
        with tel.tool("search"):
            pass
        sys.setprofile(None)
        provider.shutdown()
        if len(waits) == before or waits[-1] > 3:
            break
    print(max(waits))
    """
    assert printed(source) < 3


@pytest.mark.slow
def test_exit_with_a_silent_receiver_takes_about_ten_seconds(start, listener):
    source = """
    import sys
    import runspan

    tel = runspan.Telemetry(runspan.export.provider("otlp", endpoint=sys.argv[1]))
    for _ in range(2000):
        tel.tool("search").start().end()
    print("leaving", flush=True)
    """
    process = start(source, "app.py", f"http://127.0.0.1:{listener.getsockname()[1]}")
    assert process.stdout.readline() == "leaving\n"
    assert process.wait(17) == 0


def test_exec_does_not_hold_up_its_command_for_a_slow_receiver(start, receiver):
    source = """
    import json, sys, time

    began = time.monotonic()
    print(json.dumps({"type": "thread.started", "thread_id": "t"}))
    print(json.dumps({"type": "turn.started"}))
    for number in range(3500):
        item = {"id": f"item_{number}", "type": "command_execution", "command": "ls"}
        item |= {"aggregated_output": "x" * 200, "exit_code": 0, "status": "completed"}
        print(json.dumps({"type": "item.completed", "item": item}), flush=True)
    print(time.monotonic() - began, file=sys.stderr)
    """
    receiver.awake.clear()
    command = ["-m", "runspan", "exec", "--endpoint", receiver.url, "--", sys.executable, "app.py"]
    process = start(source, *command, stderr=subprocess.PIPE)
    threading.Thread(target=process.stdout.read, daemon=True).start()
    with process.stderr:
        assert float(process.stderr.readline()) < 6


def test_spans_waiting_for_a_receiver_have_a_budget_in_bytes(printed, listener):
    """2,000 spans are within the queue's count, and hold 360 MB of content between them."""
    source = """
    import os, resource, sys
    import runspan

    provider = runspan.export.provider("otlp", endpoint=sys.argv[1])
    tel = runspan.Telemetry(provider, privacy=runspan.Privacy(content=True))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for number in range(2000):
        page = f"{number:05} " * 10_000
        tel.chat("m", system=page, input=page).start().end(output=page)
    print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1024, flush=True)
    os._exit(0)
    """
    assert printed(source, f"http://127.0.0.1:{listener.getsockname()[1]}") < 200
