"""Under load and outages, nothing is lost that there was room for, and any loss is stated."""

import asyncio
import json
import logging
import os
import re
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import runspan
from runspan import sinks

ENV = {k: v for k, v in os.environ.items() if not k.startswith(("OTEL_", "RUNSPAN_"))}


class Receiver(ThreadingHTTPServer):
    """Takes OTLP over HTTP, and scores as Phoenix does. `refusal(body)` may give a status."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            take = self.server.take_scores if "annotations" in self.path else self.server.take_spans
            is_other = self.path.endswith(("/v1/metrics", "/v1/logs"))
            self.send_response(status := 200 if is_other else take(body))
            if status == 429:
                self.send_header("Retry-After", self.server.retry_after)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.span_ids, self.scores, self.requests = set(), set(), 0
        self.refusal, self.retry_after, self.score_delay = lambda body: None, "1", 0

    def take_spans(self, body):
        self.requests += 1
        if status := self.refusal(body):
            return status
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            for scope in resource.scope_spans:
                self.span_ids.update(span.span_id.hex() for span in scope.spans)
        return 200

    def take_scores(self, body):
        time.sleep(self.score_delay)
        scores = json.loads(body)["data"]
        if any(score["span_id"] not in self.span_ids for score in scores):
            return 404
        self.scores.update(score["identifier"] for score in scores)
        return 200

    def handle_error(self, request, address):
        pass


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def ran(tmp_path):
    """Runs a program to its end, and returns the finished process."""

    def run(source, *arguments):
        (tmp_path / "app.py").write_text(textwrap.dedent(source))
        command = [sys.executable, "app.py", *arguments]
        options = {"env": ENV, "capture_output": True, "text": True, "timeout": 90}
        return subprocess.run(command, cwd=tmp_path, check=False, **options)

    return run


def one_run(tel, name="helper"):
    with tel.dispatch(name) as agent:
        pass
    return str(agent.ref)


def test_waiting_aflush_leaves_the_loops_own_threads_free(receiver):
    """asyncio resolves host names on those threads, and has six of them on two cores."""
    awake = threading.Event()
    receiver.refusal = lambda body: awake.wait(9) and None

    async def serve(tel):
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(6))
        one_run(tel)
        flushes = asyncio.gather(*(tel.aflush() for _ in range(6)))
        await asyncio.sleep(0.1)
        own_work = asyncio.ensure_future(asyncio.to_thread(int))
        done, _ = await asyncio.wait([own_work], timeout=5)
        awake.set()
        await flushes
        return done

    with runspan.connect("otlp", endpoint=receiver.url) as tel:
        assert asyncio.run(serve(tel))


def test_score_whose_span_was_lost_does_not_hold_up_every_later_flush(receiver):
    """A serverless host flushes after each request, and this score can never be filed."""
    tel = runspan.connect("phoenix", endpoint=receiver.url)
    receiver.refusal = lambda body: 400
    lost = one_run(tel)
    tel.flush()
    receiver.refusal = lambda body: None
    tel.score("helpful", 1.0, target=lost)
    tel.flush(timeout=2)
    one_run(tel)
    began = time.monotonic()
    tel.flush(timeout=8)
    waited = time.monotonic() - began
    tel.close(timeout=0)
    assert waited < 6


def test_process_that_can_start_no_thread_is_not_made_to_wait_for_each_span(ran):
    """As in a container at its limit of processes. No span may cost the batching delay."""
    source = """
    import os, threading, time
    import runspan

    def refuse(thread):
        raise RuntimeError("can't start new thread")

    os.environ["OTEL_BSP_SCHEDULE_DELAY"] = "2000"
    tel = runspan.connect("file")
    threading.Thread.start = refuse
    began = time.monotonic()
    for _ in range(3):
        tel.tool("search").start().end()
    print(time.monotonic() - began)
    """
    assert float(ran(source).stdout) < 4


@pytest.mark.parametrize("output", ["spans", "trace", "audit"])
def test_file_that_is_removed_is_begun_anew_or_its_loss_is_stated(tmp_path, output):
    """Log rotation removes the open file in the end, and so does `rm` beside a notebook."""
    path = tmp_path / "out.json"
    if output == "spans":
        tel = runspan.connect("file", path=path)
    else:
        sink = sinks.FileSink(path) if output == "trace" else sinks.AuditLog(path)
        tel = runspan.Telemetry(sinks=[sink])
    one_run(tel, "before")
    tel.flush()
    path.unlink()
    one_run(tel, "afterwards")
    stats = tel.close()
    assert not stats.ok or (path.exists() and "afterwards" in path.read_text())


def test_last_count_of_lost_spans_in_the_log_is_the_whole_loss(receiver, caplog):
    """Only reports 1, 2, 4, 8 and so on are logged, so the end must state the sum."""
    receiver.refusal = lambda body: 400
    with caplog.at_level(logging.WARNING, "runspan"):  # noqa: SIM117
        with runspan.connect("otlp", endpoint=receiver.url) as tel:
            for spans in (1, 1, 135):
                with tel.workflow("batch"):
                    for _ in range(spans - 1):
                        tel.tool("search").start().end()
                tel.flush()
    said = " ".join(r.getMessage() for r in caplog.records if r.name == "runspan")
    assert re.search(r"\b137\b", said.replace(receiver.url, "")), said


def test_stats_are_not_ok_once_spans_have_been_lost(receiver):
    """A health check reads `stats()`, and may not wait for a flush."""
    receiver.refusal = lambda body: 400
    with runspan.connect("otlp", endpoint=receiver.url) as tel:
        one_run(tel)
        assert not tel.flush().ok
        stats = tel.stats()
    assert not stats.ok or stats.dropped


@pytest.mark.parametrize("signal", ["logger_provider", "meter_provider"])
def test_log_records_and_metrics_that_a_full_disk_refuses_are_reported(signal):
    """Every write to `/dev/full` fails as on a full disk."""
    heard = []
    provider = getattr(runspan.export, signal)("file", path="/dev/full", on_error=heard.append)
    tel = runspan.Telemetry(on_error=heard.append, **{signal: provider})
    with tel.dispatch("helper"):
        tel.score("helpful", 1.0)
    stats = tel.close()
    provider.shutdown()
    assert (stats.ok, bool(heard)) == (False, True)


def test_batch_job_loses_no_span_to_a_receiver_that_takes_them_all(receiver):
    """6,000 small spans are far within the budget of 64 MiB. The receiver is a moment late."""
    made = threading.Event()
    receiver.refusal = lambda body: made.wait(8) and None
    with runspan.connect("otlp", endpoint=receiver.url) as tel:
        for _ in range(6000):
            tel.tool("grade").start().end()
        made.set()
    assert len(receiver.span_ids) == 6000


def test_spans_outlast_an_outage_while_the_queue_has_room(receiver):
    """The receiver is away for longer than one request's time-out, as in a restart."""
    receiver.refusal = lambda body: 503
    with runspan.connect("otlp", endpoint=receiver.url, timeout_s=1) as tel:
        for _ in range(5):
            one_run(tel)
        time.sleep(3)
        receiver.refusal = lambda body: None
    assert len(receiver.span_ids) == 5


def test_request_that_is_too_large_is_sent_again_in_parts(receiver, monkeypatch):
    """nginx takes 1 MiB by default. No span here is over 25 kB."""
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "60000")
    receiver.refusal = lambda body: 413 if len(body) > 2**20 else None
    privacy = runspan.Privacy(content=True)
    with runspan.connect("otlp", endpoint=receiver.url, privacy=privacy) as tel:
        for number in range(100):
            tel.chat("m", input=f"page {number:04} " * 2000).start().end()
    assert len(receiver.span_ids) == 100


def test_scores_of_a_batch_job_all_reach_a_sound_server(receiver):
    """The server takes 50 ms for a request, and any number of scores in one."""
    receiver.score_delay = 0.05
    tel = runspan.connect("phoenix", endpoint=receiver.url)
    tokens = [one_run(tel) for _ in range(400)]
    assert tel.flush().ok
    for token in tokens:
        tel.score("correct", 1.0, target=token)
    tel.close()
    assert len(receiver.scores) == 400
