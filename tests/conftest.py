import gc
import os
import threading

import pytest
from hypothesis import HealthCheck, settings
from msgspec.structs import replace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.offline import OFFLINE
from support.receivers import GrpcReceiver, HttpServer
from support.traced import EVERYTHING, Traced

from runspan import Telemetry, current_scope
from runspan._core.privacy.quotes import RecentSet
from runspan._record.engine import errors
from runspan._send.queue.outbox import Outbox

SETTINGS = (
    "OTEL_",
    "RUNSPAN_",
    "AWS_",
    "GOOGLE_",
    "LANGFUSE_",
    "MLFLOW_",
    "PHOENIX_",
    "TRACEPARENT",
)

pytest_plugins = ["support.files", "support.programs", "support.replies", "support.services"]
pytest.register_assert_rewrite("support.imports", "support.refund_run")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Hides the imported frameworks from the collector, to keep its pauses short."""
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not os.environ.get("RUNSPAN_TEST_SLOW"):
        pytest.skip("it is slow, so it needs RUNSPAN_TEST_SLOW=1")


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """No test reads the machine's settings or credentials."""
    for name in list(os.environ):
        ours = name.startswith(SETTINGS) or name.endswith("_CA_BUNDLE")
        if ours and not name.startswith("RUNSPAN_TEST_"):
            monkeypatch.delenv(name)
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(autouse=True)
def leaves_no_scope_current():
    before = current_scope()
    yield
    assert current_scope() is before


@pytest.fixture(autouse=True)
def knows_no_earlier_tools_exceptions(monkeypatch):
    """Tests raise the same exceptions, which runspan could take for those of an earlier run."""
    monkeypatch.setattr(errors, "_of_tools", RecentSet(8192))


@pytest.fixture
def traced():
    """Makes captures, and fails the test if one heard of a fault that the test did not read."""
    made = []

    def make(**arguments):
        made.append(Traced(**arguments))
        return made[-1]

    yield make
    for capture in made:
        capture.telemetry.close()
    assert [capture.faults for capture in made if capture.faults] == []


@pytest.fixture
def recorded():
    """`tel, spans = recorded("openai", ...)`, with both switches on unless `privacy=` is given."""
    made = []

    def make(*integrations, **arguments):
        exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        made.append(Telemetry(provider, **{"privacy": EVERYTHING, **arguments}))
        try:
            if integrations:
                made[-1].instrument(*integrations)
        except ImportError as missing:
            pytest.skip(str(missing))
        return made[-1], exporter.get_finished_spans

    yield make
    for telemetry in made:
        telemetry.close()


@pytest.fixture
def cap(traced):
    """A capture with both content switches on."""
    return traced(privacy=EVERYTHING)


@pytest.fixture
def tel(cap):
    return cap.telemetry


@pytest.fixture
def one_batch(monkeypatch):
    """Spans and events wait for a flush, so that no timer splits a run over two batches."""
    make = Outbox.__init__

    def with_a_long_delay(self, send, batching, **options):
        make(self, send, replace(batching, delay_s=batching.delay_s and 60), **options)

    monkeypatch.setattr(Outbox, "__init__", with_a_long_delay)


@pytest.fixture
def http():
    server = HttpServer()
    yield server
    server.stop()


@pytest.fixture
def grpc():
    receiver = GrpcReceiver()
    yield receiver
    receiver.stop()


@pytest.fixture
def release():
    """An event for something to block on, which is set when the test is over."""
    event = threading.Event()
    yield event
    event.set()
