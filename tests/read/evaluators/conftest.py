import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.traced import EVERYTHING

import runspan


@pytest.fixture
def side_by_side():
    """A `Telemetry`, another library's tracer on the same provider, and their exporter."""
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    with runspan.Telemetry(provider, privacy=EVERYTHING) as tel:
        yield tel, provider.get_tracer("another.library"), exporter
