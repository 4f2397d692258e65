"""In servers, pools and workers, the host is unchanged and each record is where it belongs."""

import asyncio
import concurrent.futures
import functools
import gc
import os
import pickle
import queue
import signal
import socket
import subprocess
import sys
import textwrap
import threading
import time
import tracemalloc
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.trace import TracerProvider
from support.needs import forks
from support.programs import ENV

from runspan import Telemetry, Usage

pytestmark = forks


class Receiver(ThreadingHTTPServer):
    """Takes OTLP over HTTP, and adds up the input tokens of all series as a back end would."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.path.endswith("/v1/traces"):
                self.server.take_spans(body)
            elif self.path.endswith("/v1/metrics"):
                self.server.take_metrics(body)
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.spans, self.series = [], {}

    def take_spans(self, body):
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            for scope in resource.scope_spans:
                self.spans += scope.spans

    def take_metrics(self, body):
        request = metrics_service_pb2.ExportMetricsServiceRequest.FromString(body)
        for resource in request.resource_metrics:
            for metric in (metric for scope in resource.scope_metrics for metric in scope.metrics):
                if metric.name == "gen_ai.client.inference.usage.input_tokens":
                    for point in metric.sum.data_points:
                        key = str((resource.resource, point.attributes, point.start_time_unix_nano))
                        self.series[key] = point.as_int or point.as_double

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def input_tokens(self):
        return sum(self.series.values())

    def handle_error(self, request, address):
        pass


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def start(tmp_path, receiver):
    """Writes `app.py` and starts Python. `connect("otlp")` there sends to the receiver."""
    started = []

    def begin(source, *arguments, under=(), variables=None, **options):
        (tmp_path / "app.py").write_text(textwrap.dedent(source))
        env = {**ENV, "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, **(variables or {})}
        command = [*under, sys.executable, *(arguments or ["app.py"])]
        options |= {"env": env, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
        started.append(subprocess.Popen(command, cwd=tmp_path, **options))
        return started[-1]

    yield begin
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        process.stdout.close()


def printed(process):
    return process.communicate(timeout=60)[0].strip()


def wait_for(path):
    deadline = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline, f"{path.name} never came"
        time.sleep(0.02)


def named(spans, name):
    return next(span for span in spans() if span.name == name)


def tenant_of(span):
    return next(a.value.string_value for a in span.attributes if a.key == "runspan.tenant.id")


def job_for(tel, tenant):
    with tel.bind(tenant=tenant), tel.dispatch("job"), tel.chat("m") as chat:
        chat.record(usage=Usage(input=100))


def stopped_during_a_request(start, tmp_path, source, *arguments):
    """Starts a server on the socket `{fd}`, stops it in a request, and returns the answer."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        fd = listener.fileno()
        server = start(source, *(each.format(fd=fd) for each in arguments), pass_fds=[fd])
        with socket.create_connection(listener.getsockname(), timeout=60) as client:
            client.sendall(b"GET / HTTP/1.1\r\nHost: shop\r\nConnection: close\r\n\r\n")
            wait_for(tmp_path / "asked")
            server.terminate()
            answer = client.recv(12)
        server.wait(60)
    return answer


SERVICE = """
import asyncio, pathlib
import runspan

tel = runspan.connect("otlp")

async def app(scope, receive, send):
    if scope["type"] == "http":
        with tel.dispatch("helper"):
            pathlib.Path("asked").touch()
            await asyncio.sleep(1.5)
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"ok"})
"""

WORKER = """
import pathlib
import celery, celery.signals
import runspan

tel = runspan.connect("otlp")
app = celery.Celery("app", broker="memory://")
app.conf.broker_transport_options = {"polling_interval": 0.05}

@app.task(name="job")
def job(number):
    with tel.dispatch("job"), tel.chat("m") as chat:
        chat.record(usage=runspan.Usage(input=100))
    pathlib.Path(f"done-{number}").touch()

@celery.signals.worker_ready.connect
def give_work(**_):
    for number in range(3):
        job.delay(number)
"""


def three_celery_tasks(start, tmp_path, *options):
    """Runs them in one child of the default pool, and then stops the worker as usual."""
    pytest.importorskip("celery")
    alone = ("--concurrency=1", "--without-mingle", "--without-gossip", "--without-heartbeat")
    worker = start(WORKER, "-m", "celery", "--app=app", "worker", *alone, *options)
    wait_for(tmp_path / "done-2")
    worker.terminate()
    assert worker.wait(60) == 0


needs_interpreters = pytest.mark.skipif(sys.version_info < (3, 14), reason="new in Python 3.14")


# A process ends as it would untraced


def test_pool_whose_job_is_out_of_time_is_stopped(start):
    """Leaving the block sends SIGTERM to the worker, and waits. The worker records nothing."""
    source = """
    import multiprocessing, threading
    import runspan

    tel = runspan.connect("otlp")

    def give_up():
        print("it hangs")
        for worker in multiprocessing.active_children():
            worker.kill()

    with tel.tool("calculate"), multiprocessing.get_context("fork").Pool(1) as pool:
        result = pool.apply_async(sum, [range(10**11)])
        result.wait(1)
        alarm = threading.Timer(6, give_up)
        alarm.start()
    alarm.cancel()
    print("it went on")
    """
    assert printed(start(source)) == "it went on"


def test_handler_that_passes_the_signal_on_still_ends_the_process(start):
    """It tidies up, and then does what would have been done without it."""
    source = """
    import os, signal, time
    import runspan

    tel = runspan.connect("otlp")

    def tidy_up(number, frame):
        if callable(before):
            before(number, frame)
        else:
            signal.signal(number, before)
            signal.raise_signal(number)

    before = signal.signal(signal.SIGTERM, tidy_up)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(4)
    """
    assert start(source).wait(60) == -signal.SIGTERM


def test_child_that_records_nothing_does_not_wait_for_a_receiver_that_is_down(start):
    source = """
    import multiprocessing, os, socket, time
    import runspan

    closed = socket.socket()
    closed.bind(("127.0.0.1", 0))
    tel = runspan.connect("otlp", endpoint=f"http://127.0.0.1:{closed.getsockname()[1]}")
    tel.tool("search").start().end()
    child = multiprocessing.get_context("fork").Process(target=int)
    began = time.monotonic()
    child.start()
    child.join()
    print(time.monotonic() - began, flush=True)
    os._exit(0)
    """
    assert float(printed(start(source))) < 4


@needs_interpreters
def test_pool_of_interpreters_takes_work_from_inside_a_scope(recorded):
    """It is a subclass of `ThreadPoolExecutor` that pickles its work."""
    tel, _ = recorded()
    with concurrent.futures.InterpreterPoolExecutor(1) as pool, tel.dispatch("helper"):
        assert pool.submit(pow, 2, 3).result() == 8


# One tenant's work is never put down to another


def test_worker_that_one_run_has_started_serves_another_tenant_meanwhile(recorded):
    """The service starts its one worker when it first needs it, and requests overlap."""
    tel, spans = recorded()
    jobs = queue.Queue()
    worker = threading.Thread(target=lambda: job_for(tel, jobs.get()))
    other_request = threading.Timer(0.1, jobs.put, ["globex"])
    other_request.start()
    with tel.bind(tenant="acme"), tel.dispatch("first"):
        worker.start()
        worker.join()
    assert named(spans, "invoke_agent job").attributes["runspan.tenant.id"] == "globex"
    assert not named(spans, "invoke_agent first").attributes.get("runspan.usage.input_tokens")


def test_worker_with_a_label_of_its_own_leaves_the_run_that_started_it(recorded):
    """A thread that outlives its scope starts runs of its own from then on."""
    tel, spans = recorded()
    jobs, ready = queue.Queue(), threading.Event()

    def work():
        with tel.bind(labels={"worker": "mail"}):
            ready.set()
            job_for(tel, jobs.get())

    worker = threading.Thread(target=work)
    with tel.bind(tenant="acme"), tel.dispatch("first"):
        worker.start()
        ready.wait(9)
    jobs.put("globex")
    worker.join()
    job = named(spans, "invoke_agent job")
    assert (job.parent, job.attributes["runspan.tenant.id"]) == (None, "globex")


def test_process_pool_does_not_give_every_job_to_the_first_tenant(start, receiver):
    """The pool forks its workers at the first `submit`, which is inside the first request."""
    source = """
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor
    import runspan

    tel = runspan.connect("otlp")

    def read(tenant):
        with tel.bind(tenant=tenant), tel.dispatch("reader"):
            pass

    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        for tenant in ("acme", "globex", "initech"):
            with tel.bind(tenant=tenant), tel.dispatch("helper"):
                pool.submit(read, tenant).result()
    """
    assert start(source).wait(60) == 0
    tenants = [tenant_of(span) for span in receiver.named("invoke_agent reader")]
    assert tenants == ["acme", "globex", "initech"]


# Nothing is lost, and nothing is counted twice


def test_forked_workers_do_not_send_their_parents_tokens_again(start, receiver):
    source = """
    import multiprocessing
    import runspan

    tel = runspan.connect("otlp")
    with tel.dispatch("helper"), tel.chat("m") as chat:
        chat.record(usage=runspan.Usage(input=1000))
    with multiprocessing.get_context("fork").Pool(4) as pool:
        pool.map(abs, range(8))
        pool.close()
        pool.join()
    """
    assert start(source).wait(60) == 0
    assert receiver.input_tokens() == 1000


def test_uvicorn_with_workers_delivers_the_request_that_it_finishes_last(start, receiver, tmp_path):
    """A worker sets its handler before it imports the application, and raises the signal again."""
    pytest.importorskip("uvicorn")
    command = ("-m", "uvicorn", "app:app", "--fd={fd}", "--workers=2")
    assert stopped_during_a_request(start, tmp_path, SERVICE, *command) == b"HTTP/1.1 200"
    assert len(receiver.named("invoke_agent helper")) == 1


def test_celery_child_that_is_replaced_has_delivered_its_spans(start, receiver, tmp_path):
    three_celery_tasks(start, tmp_path, "--max-tasks-per-child=1")
    assert len(receiver.named("invoke_agent job")) == 3


def test_pool_of_a_container_s_first_process_delivers_its_spans(start, receiver):
    """`CMD ["python", "app.py"]` is process 1. Its workers are not, and SIGTERM kills them."""
    container = ("unshare", "--map-root-user", "--pid", "--fork")
    if subprocess.run(" ".join([*container, "true"]), shell=True, check=False).returncode:
        pytest.skip("no namespace can be made here")
    source = """
    import multiprocessing
    import runspan

    tel = runspan.connect("otlp")

    def grade(number):
        tel.task("grade").start().end()

    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.map(grade, range(20))
    """
    assert start(source, under=container).wait(60) == 0
    assert len(receiver.named("task grade")) == 20


def test_celery_child_that_is_stopped_has_delivered_its_spans_and_tokens(start, receiver, tmp_path):
    three_celery_tasks(start, tmp_path)
    assert (len(receiver.named("invoke_agent job")), receiver.input_tokens()) == (3, 300)


@pytest.mark.parametrize("meters", ["None", "runspan.export.meter_provider()"])
def test_workers_that_record_send_only_their_own_tokens(start, receiver, meters):
    if meters != "None" and not hasattr(MeterProvider, "add_metric_reader"):
        pytest.skip("this release of the SDK cannot give a provider a new reader")
    source = f"""
    import os
    import runspan

    tel = runspan.connect("otlp", meter_provider={meters})
    tel.chat("m").start().end(usage=runspan.Usage(input=1000))
    for _ in range(3):
        if not os.fork():
            tel.chat("m").start().end(usage=runspan.Usage(input=1))
            os._exit(0)
        os.wait()
    """
    assert start(source).wait(60) == 0
    assert (len(receiver.named("chat m")), receiver.input_tokens()) == (4, 1003)


def test_worker_that_records_only_on_a_thread_is_covered(start, receiver):
    source = """
    import multiprocessing, threading
    import runspan

    tel = runspan.connect("otlp")

    def grade(number):
        thread = threading.Thread(target=lambda: tel.task("grade").start().end())
        thread.start()
        thread.join()

    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.map(grade, range(6))
    """
    assert start(source).wait(60) == 0
    assert len(receiver.named("task grade")) == 6


def test_forked_worker_leaves_the_run_that_started_it_once_that_ends(start, receiver):
    source = """
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor
    import runspan

    tel = runspan.connect("otlp")

    def work(name):
        tel.dispatch(name).start().end()

    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        with tel.bind(tenant="acme"), tel.dispatch("first"):
            pool.submit(work, "during").result()
        pool.submit(work, "after").result()
    """
    assert start(source).wait(60) == 0
    (during,), (after,) = (receiver.named(f"invoke_agent {name}") for name in ("during", "after"))
    assert (tenant_of(during), bool(during.parent_span_id)) == ("acme", True)
    assert (after.parent_span_id, "acme" in str(after)) == (b"", False)


@pytest.mark.parametrize(("sigterm", "sent"), [(True, 1), (False, 0)])
def test_program_sees_the_default_action_and_may_put_it_back(start, receiver, sigterm, sent):
    source = f"""
    from signal import SIG_DFL, SIG_IGN, SIGTERM, getsignal, raise_signal, signal
    import runspan

    tel = runspan.connect("otlp", sigterm={sigterm})
    print(getsignal(SIGTERM) is signal(SIGTERM, SIG_IGN) is SIG_DFL, flush=True)
    signal(SIGTERM, SIG_DFL)
    with tel.task("open"):
        raise_signal(SIGTERM)
    """
    process = start(source)
    assert (printed(process), process.returncode) == ("True", -signal.SIGTERM)
    assert len(receiver.named("task open")) == sent


def test_exit_function_can_still_be_given_to_a_pool(tel):
    assert pickle.loads(pickle.dumps(os._exit)) is os._exit


def test_other_library_s_span_in_a_worker_leaves_the_ended_run_too(cap, tel):
    ready, ended = threading.Event(), threading.Event()

    def work():
        with tel.bind(labels={"worker": "mail"}):
            ready.set()
            ended.wait(9)
            with cap.provider.get_tracer("queue").start_as_current_span("receive"):
                tel.dispatch("job").start().end()

    worker = threading.Thread(target=work)
    with tel.bind(tenant="acme"), tel.dispatch("first"):
        worker.start()
        ready.wait(9)
    ended.set()
    worker.join()
    job = cap.attributes("invoke_agent job")
    assert cap.span("receive").parent is None
    assert (job["worker"], job.get("runspan.tenant.id")) == ("mail", None)


@pytest.mark.parametrize(("tenant", "stays"), [("acme", True), ("globex", False)])
def test_pool_s_work_stays_in_the_run_only_for_the_same_tenant(cap, tel, tenant, stays):
    request = tel.bind(tenant="acme", principal="ann")
    with concurrent.futures.ThreadPoolExecutor(1) as pool, request, tel.dispatch("first"):
        pool.submit(job_for, tel, tenant).result()
    job = cap.span("invoke_agent job")
    assert (job.parent is not None, "runspan.principal.id" in job.attributes) == (stays, stays)


def test_one_binding_ends_in_each_task_that_entered_it(cap, tel):
    acme = tel.bind(tenant="acme")

    async def job(turns):
        async with acme:
            for _ in range(turns):
                await asyncio.sleep(0)
        tel.task("afterwards").start().end()

    async def both():
        await asyncio.gather(job(1), job(3))

    asyncio.run(both())
    assert [span.attributes.get("runspan.tenant.id") for span in cap.spans] == [None, None]


def test_dropped_scopes_leave_nothing_behind():
    with Telemetry(TracerProvider()) as tel:
        sizes = []
        tracemalloc.start()
        for _ in range(2):
            for _ in range(3000):
                tel.task("dropped").start()
            tel.flush()
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 150_000


def test_sink_s_error_stays_in_although_a_signal_handler_has_the_same_decorator():
    def logged(function):
        return functools.wraps(function)(lambda *arguments: function(*arguments))

    @logged
    def sink(envelope):
        raise ConnectionError

    heard, before = [], signal.signal(signal.SIGHUP, logged(lambda *_: None))
    try:
        with Telemetry(sinks=[sink], on_error=heard.append) as tel:
            tel.task("work").start().end()
    finally:
        signal.signal(signal.SIGHUP, before)
    assert heard
