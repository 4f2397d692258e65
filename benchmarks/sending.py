"""The whole way to a receiver in another process, in CPU time of all threads, and under stress."""

import multiprocessing
import os
import tempfile
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import runspan
from benchmarks import real_run
from benchmarks.measuring import Figure, interleaved
from benchmarks.texts import prose


def _serve(port, spans, delay_s):
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            time.sleep(delay_s)
            if self.path == "/v1/traces":
                for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                    spans.value += sum(len(scope.spans) for scope in resource.scope_spans)
            self.send_response(200)
            self.send_header("content-length", "0")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    port.put(server.server_port)
    server.serve_forever()


@contextmanager
def receiver(delay_s=0.0):
    """Gives its address, and the count of the spans that it has taken."""
    processes = multiprocessing.get_context("fork")
    port, spans = processes.SimpleQueue(), processes.Value("q")
    process = processes.Process(target=_serve, args=(port, spans, delay_s))
    process.start()
    try:
        yield f"http://127.0.0.1:{port.get()}", spans
    finally:
        process.kill()


def _per_run(run, flush, runs):
    def sample():
        start = time.process_time()
        for _ in range(runs):
            run()
        flush()
        return (time.process_time() - start) / runs * 1e6

    return sample


def connected(size):
    with receiver() as (url, _):
        for content in (False, True):
            privacy = runspan.Privacy(content=content, tool_content=content)
            with mock.patch.dict(os.environ, OTEL_METRICS_EXPORTER="none"):
                spans_alone = runspan.connect("otlp", endpoint=url, privacy=privacy)
            with_metrics = runspan.connect("otlp", endpoint=url, privacy=privacy)
            provider = TracerProvider()
            provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
            samplers = [
                _per_run(real_run.on_telemetry(tel), tel.tracer_provider.force_flush, size(24))
                for tel in (spans_alone, with_metrics)
            ]
            by_hand = _per_run(
                real_run.on_provider(provider, content), provider.force_flush, size(24)
            )
            *ours, theirs = interleaved([*samplers, by_hand], size(41, 1))
            for signals, time_ in zip(("spans", "spans and metrics"), ours, strict=True):
                switch = "on" if content else "off"
                work = f"The run through `connect`, {signals}, content {switch} / spans by hand"
                yield Figure(work, time_, theirs, "µs")
            assert spans_alone.close().ok and with_metrics.close().ok
            provider.shutdown()


def keeping(size):
    with receiver() as (url, _):
        for content in (False, True):
            privacy = runspan.Privacy(content=content, tool_content=content)
            both = [
                runspan.connect("otlp", endpoint=url, privacy=privacy, keep=keep)
                for keep in (runspan.Keep(0.1), None)
            ]
            samplers = [
                _per_run(real_run.on_telemetry(tel), tel.tracer_provider.force_flush, size(50))
                for tel in both
            ]
            work = f"The run with `Keep(0.1)`, content {'on' if content else 'off'} / all sent"
            yield Figure(work, *interleaved(samplers, size(41, 1)), "µs")
            assert all(tel.close().ok for tel in both)


def holding(size):
    def many_runs(tel):
        for _ in range(size(60_000)):
            with tel.dispatch("helper"):
                tel.chat("m").start().end(usage=runspan.Usage(100, 10))
                tel.tool("grade").start().end()

    def one_run(tel):
        with tel.dispatch("helper"):
            for _ in range(size(100_000)):
                tel.tool("grade").start().end()

    for what, work in (("60,000 runs", many_runs), ("one run of 100,000 spans", one_run)):
        with receiver() as (url, _):
            tel = runspan.connect("jaeger", endpoint=url, keep=runspan.Keep(0))
            tracemalloc.start()
            work(tel)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert tel.close(60).ok
        yield Figure(f"Most memory with `Keep`, for {what} / its budget", peak / 2**20, 64, "MiB")


def _burst(tel, count):
    def work(share):
        for _ in range(share):
            tel.tool("grade").start().end()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, [count // 8] * 8))
    return tel.close()


def burst(size):
    count = size(50_000, 16)
    with receiver(delay_s=0.1) as (url, spans):
        _burst(runspan.connect("otlp", endpoint=url), count)
        yield Figure(
            "Spans at a receiver that takes 100 ms / made by 8 threads", spans.value, count, ""
        )
    with tempfile.TemporaryDirectory() as folder:
        _burst(runspan.connect("file", path=(path := Path(folder, "spans"))), count)
        yield Figure(
            "Spans in a file / made by 8 threads", path.read_text().count('grade","kind'), count, ""
        )


def outage(size):
    """Ten minutes of 100 chats a second, made without the pauses between them."""
    with receiver() as (url, _):
        pass
    privacy, made = runspan.Privacy(content=True), size(60_000, 10)
    tel = runspan.connect("jaeger", endpoint=url, privacy=privacy, on_error=id)
    question = prose(2000)
    tracemalloc.start()
    for _ in range(made):
        tel.chat("m", input=question).start().end()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    yield Figure("Memory in an outage / the queue's budget", held / 2**20, 64, "MiB")
    yield Figure("Loss that is stated / spans made", tel.close(0).dropped, made, "")


def audit(size):
    with tempfile.TemporaryDirectory() as folder:
        tel = runspan.Telemetry(sinks=[runspan.sinks.AuditLog(Path(folder, "log"))], on_error=id)
        tracemalloc.start()
        for _ in range(size(50_000)):
            tel.tool("grade").start().end()
        tel.close(600)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    yield Figure(
        "Most memory of an audit log on 100,000 events / its buffer", peak / 2**20, 32, "MiB"
    )


ROWS = [connected, keeping, holding, burst, outage, audit]
