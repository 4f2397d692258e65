"""All that a run makes arrives, on runspan's provider or the user's, however the process ends."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import runspan
from runspan import Privacy, Usage

SAID = "confi" + "dential"  # in parts, since a stack trace quotes the lines of this file
MESSAGES = json.dumps([{"role": "user", "parts": [{"type": "text", "content": SAID}]}])
FOREIGN_CHAT = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": MESSAGES}
POSIX = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")


def everything(spans):
    return "\n".join(span.to_json() for span in spans())


@pytest.fixture
def receiver():
    """A receiver on loopback that refuses requests over 4 MiB. `got` has bodies by path."""
    got = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            fits = len(body) <= 4 * 2**20
            if fits:
                got.setdefault(self.path, []).append(body)
            self.send_response(200 if fits else 413)
            self.send_header("content-length", "0")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    server.url, server.got = f"http://127.0.0.1:{server.server_port}", got
    server.all_bytes = lambda: b"".join(body for bodies in got.values() for body in bodies)
    yield server
    server.shutdown()
    server.server_close()


class TestOtherLibraries:
    def test_long_prompts_do_not_cost_the_user_s_provider_its_batch(self, receiver):
        provider = TracerProvider()
        provider.add_span_processor(
            BatchSpanProcessor(OTLPSpanExporter(f"{receiver.url}/v1/traces"))
        )
        with runspan.Telemetry(provider, privacy=Privacy(content=True)) as tel, tel.dispatch("a"):
            for _ in range(100):
                tel.chat("m", input="word " * 12_000).start().end()
                time.sleep(0.01)
        provider.shutdown()
        requests = map(ExportTraceServiceRequest.FromString, receiver.got.get("/v1/traces", ()))
        assert (
            sum(
                len(s.spans)
                for r in requests
                for each in r.resource_spans
                for s in each.scope_spans
            )
            == 101
        )


class TestConnect:
    def test_otlp_gets_the_metrics(self, receiver):
        with runspan.connect("otlp", endpoint=receiver.url) as tel:
            tel.chat("m").start().end(usage=Usage(input=812, output=64))
        assert b"gen_ai." in b"".join(receiver.got.get("/v1/metrics", ()))

    def test_content_that_was_asked_for_as_events_arrives(self, receiver, monkeypatch):
        monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_CONTENT", "EVENT_ONLY")
        with runspan.connect("otlp", endpoint=receiver.url) as tel:
            tel.chat("m", input=SAID).start().end()
        assert SAID.encode() in receiver.all_bytes()


def python(folder, program):
    (folder / "app.py").write_text(textwrap.dedent(program))
    return subprocess.run(
        [sys.executable, "app.py"], cwd=folder, capture_output=True, timeout=60, check=False
    )


@POSIX
class TestStopping:
    def test_sigterm_in_the_middle_of_a_normal_exit_lets_the_sending_finish(self, tmp_path):
        """A pool tells its workers to stop, and signals them while they do."""
        python(
            tmp_path,
            """
            import multiprocessing, os, signal, time, runspan
            from runspan._send.otlp.routes import Route
            close = Route.close
            def signalled(route):
                os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(0.1)
                close(route)
            def work():
                Route.close = signalled
                tel.dispatch("job").start().end()
            os.environ["OTEL_BSP_SCHEDULE_DELAY"] = "60000"
            tel = runspan.connect("file", path="spans.json")
            worker = multiprocessing.get_context("fork").Process(target=work)
            worker.start()
            worker.join()
            """,
        )
        assert (tmp_path / "spans.json").read_text().count('"invoke_agent job"') == 1

    def test_with_pool_delivers_the_spans_of_finished_work(self, tmp_path):
        done = python(
            tmp_path,
            """
            import multiprocessing, runspan
            tel = runspan.connect("file", path="spans.json")

            def work(number):
                with tel.dispatch("job"):
                    return number

            with multiprocessing.get_context("fork").Pool(2) as pool:
                assert pool.map(work, range(8)) == list(range(8))
            """,
        )
        assert done.returncode == 0
        assert (tmp_path / "spans.json").read_text().count('"invoke_agent job"') == 8

    def test_sigterm_still_ends_the_process_and_the_run_arrives(self, tmp_path):
        done = python(
            tmp_path,
            """
            import os, signal, time, runspan
            tel = runspan.connect("file", path="spans.json")
            with tel.dispatch("job"):
                tel.chat("m").start().end()
                os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(30)
            """,
        )
        assert done.returncode in (-signal.SIGTERM, 128 + signal.SIGTERM)
        written = (tmp_path / "spans.json").read_text()
        assert '"chat m"' in written and '"invoke_agent job"' in written


def own_provider():
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter.get_finished_spans


class TestOwnProvider:
    def test_connect_adds_its_route_and_leaves_the_rest_as_it_was(self, receiver):
        provider, spans = own_provider()
        theirs = provider.get_tracer("another library")
        with runspan.connect("otlp", endpoint=receiver.url, tracer_provider=provider) as tel:
            assert tel.tracer_provider is provider
            with tel.dispatch("a"):
                theirs.start_span("their chat", attributes=FOREIGN_CHAT).end()
        theirs.start_span("afterwards").end()
        provider.force_flush()
        sent = receiver.all_bytes()
        assert b"invoke_agent a" in sent and b"their chat" in sent
        assert SAID.encode() not in sent and b"afterwards" not in sent
        assert [span.name for span in spans()] == ["their chat", "invoke_agent a", "afterwards"]
        assert SAID in everything(spans)

    def test_close_is_not_ok_if_the_guard_saw_its_spans_refused(self):
        class Refusing(InMemorySpanExporter):
            def export(self, spans):
                return SpanExportResult.FAILURE

        provider = TracerProvider()
        provider.add_span_processor(BatchSpanProcessor(runspan.export.guard(Refusing())))
        tel = runspan.Telemetry(provider)
        tel.dispatch("a").start().end()
        stats = tel.close()
        provider.shutdown()
        assert not stats.ok and stats.dropped == 1

    def test_stats_count_the_spans_that_were_delivered(self, receiver):
        with runspan.connect("otlp", endpoint=receiver.url) as tel:
            for _ in range(3):
                tel.dispatch("a").start().end()
        assert tel.close().delivered >= 3


@POSIX
def test_the_application_s_own_handler_of_sigterm_is_kept_and_its_run_arrives(tmp_path):
    done = python(
        tmp_path,
        """
        import os, signal, sys, time, runspan
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
        tel = runspan.connect("file", path="spans.json", sigterm=True)
        with tel.dispatch("job"):
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(30)
        """,
    )
    assert done.returncode == 7
    assert '"invoke_agent job"' in (tmp_path / "spans.json").read_text()
