import os
import tempfile
import threading

import pytest
from hypothesis import HealthCheck, settings
from support.receivers import GrpcReceiver, HttpServer
from support.traced import EVERYTHING, Traced

from runspan import current_scope

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")

SCRATCH = tempfile.TemporaryDirectory()
OFFLINE = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "NO_GCE_CHECK": "true",
    "ANONYMIZED_TELEMETRY": "False",
    "CLAUDE_AGENT_SDK_SKIP_VERSION_CHECK": "1",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_STORAGE_DIR": os.path.join(SCRATCH.name, "crewai"),
    "CREWAI_TESTING": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "DSPY_CACHEDIR": os.path.join(SCRATCH.name, "dspy"),
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "NO_PROXY": "127.0.0.1,localhost",
    "no_proxy": "127.0.0.1,localhost",
}


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """No test reads the machine's settings or credentials."""
    for name in list(os.environ):
        ours = name.startswith(("OTEL_", "RUNSPAN_", "AWS_", "GOOGLE_", "TRACEPARENT"))
        if ours and not name.startswith("RUNSPAN_TEST_"):
            monkeypatch.delenv(name)
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(autouse=True)
def leaves_no_scope_current():
    before = current_scope()
    yield
    assert current_scope() is before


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
def cap(traced):
    """A capture with both content switches on."""
    return traced(privacy=EVERYTHING)


@pytest.fixture
def tel(cap):
    return cap.telemetry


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
