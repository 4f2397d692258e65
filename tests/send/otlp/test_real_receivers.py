import json
import urllib.request

import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from support.cli import imported, runspan
from support.needs import shared
from support.receivers import eventually
from support.scripted import support_run
from support.servers import OtelTui, jaeger

from runspan import Telemetry
from runspan._read.traces import tree


@pytest.fixture
def tui(tmp_path_factory):
    server = OtelTui(tmp_path_factory.mktemp("t"))
    yield server
    server.stop()


@pytest.mark.parametrize("way", ["http", "grpc", "json"])
def test_imported_run_arrives_whole_at_the_collectors_receiver(tui, tmp_path, monkeypatch, way):
    monkeypatch.setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "3")  # children arrive before parents
    sample = shared("samples", "claude-stream", "background-sub-agent.jsonl")
    branches = list(tree.grow(imported(tmp_path, sample)))
    if way == "json":
        url, kind = f"{tui.http}/v1/traces", {"Content-Type": "application/json"}
        for line in (tmp_path / "out.json").read_bytes().splitlines():
            urllib.request.urlopen(urllib.request.Request(url, line, kind)).close()
    else:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", way)
        assert runspan("import", sample, "--endpoint", getattr(tui, way)).exit_code == 0
    drawn = eventually(lambda: len(rows := tui.timeline()) >= len(branches) - 1 and rows)
    assert [cell.index("└") + 1 for cell in drawn] == [branch.depth for branch in branches[1:]]
    for cell, branch in zip(drawn, branches[1:], strict=True):
        assert branch.span.name[:12] in cell


def test_run_is_read_back_from_jaeger():
    zipkin = pytest.importorskip("opentelemetry.exporter.zipkin.json")
    with jaeger() as (intake, query):
        provider = TracerProvider(resource=Resource({"service.name": "shop"}))
        exporter = zipkin.ZipkinExporter(endpoint=intake)
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        with Telemetry(provider) as tel:
            support_run(tel)

        def whole():
            with urllib.request.urlopen(f"{query}/api/traces?service=shop") as reply:
                traces = json.load(reply)["data"]
            return traces and len(traces[0]["spans"]) == 9 and traces[0]["spans"]

        spans = eventually(whole)
    names = {span["spanID"]: span["operationName"] for span in spans}
    parents = {s["operationName"]: [names[r["spanID"]] for r in s["references"]] for s in spans}
    assert parents == {
        "invoke_workflow support": [],
        "task triage": ["invoke_workflow support"],
        "attempt": ["task triage"],
        "invoke_agent helper": ["attempt"],
        "turn": ["invoke_agent helper"],
        "chat m": ["turn"],
        "execute_tool lookup": ["turn"],
    }
