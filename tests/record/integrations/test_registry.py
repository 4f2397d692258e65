import os
import sys
from importlib import metadata
from unittest.mock import Mock

import pytest
from support.needs import ROOT, python
from support.receivers import values

from runspan import Telemetry
from runspan._record.integrations.registry import BUILT_IN


def test_unknown_name_lists_the_known_ones(tel):
    with pytest.raises(ValueError, match="'langgraph', 'pydantic_ai'"):
        tel.instrument("langraph")


def test_missing_framework_says_what_to_install(tel, monkeypatch):
    monkeypatch.setattr(metadata, "version", Mock(side_effect=metadata.PackageNotFoundError))
    with pytest.raises(ImportError, match=r"pip install \"runspan\[langgraph\]\""):
        tel.instrument("langgraph")


def test_each_old_release_is_traced_and_logged_once(monkeypatch, caplog):
    for module in (names := ("openai", "anthropic", "mcp")):
        pytest.importorskip(module)
    monkeypatch.setattr(metadata, "version", lambda name: "0.0.1")
    with Telemetry() as tel:
        assert tel.instrument(*names).names == names
    assert [message.partition(":")[0] for message in caplog.messages] == list(names)


@pytest.mark.parametrize("name", BUILT_IN)
def test_newest_release_has_every_optional_hook(tel, name):
    library = BUILT_IN[name]
    pytest.importorskip(library.module)
    if os.environ.get("RUNSPAN_TEST_OLD_RELEASES"):
        pytest.skip("an old release may lack one")
    assert tel.instrument(name)._held[name]._missing_hooks == []


@pytest.mark.parametrize("name", BUILT_IN)
def test_extra_and_manual_state_the_same_oldest_release(name):
    distribution, oldest = BUILT_IN[name].distribution, BUILT_IN[name].oldest
    required = f"{distribution.replace('botocore', 'boto3')}>={oldest}"
    assert f'"{required}"' in (ROOT / "pyproject.toml").read_text()
    rows = (ROOT / "docs" / "frameworks.md").read_text("utf-8").splitlines()
    assert oldest in next(row for row in rows if row.startswith(f"| `{name}`")).split("|")[2]


def test_uninstrument_puts_the_original_back(tel):
    client = pytest.importorskip("openai._base_client").SyncAPIClient
    original, handle = vars(client)["request"], tel.instrument("openai")
    assert vars(client)["request"] is not original
    handle.uninstrument()
    assert vars(client)["request"] is original


def test_opentelemetry_instrument_needs_no_code(model, http, tmp_path):
    pytest.importorskip("openai")
    pytest.importorskip("opentelemetry.distro")
    launcher = "opentelemetry.instrumentation.auto_instrumentation"
    (tmp_path / "c.yaml").write_text("observability: {observers: [{uses: jsonl}]}")
    settings = {
        "RUNSPAN_CONFIG": str(tmp_path / "c.yaml"),
        "OTEL_EXPORTER_OTLP_ENDPOINT": http.url,
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY",
    }
    application = "import openai; openai.OpenAI().responses.create(model='m', input='Hi')"
    launch = f"from {launcher} import run; run()"
    done = python(sys.executable, "-c", application, code=launch, env=os.environ | settings)
    assert done.returncode == 0, done.stderr
    (span,) = http.spans
    assert "All done" in values(span)["gen_ai.output.messages"]
    assert span.span_id.hex() in (tmp_path / "runspan-trace.jsonl").read_text()


def test_release_that_lacks_a_hook_is_named_once_and_the_others_still_work(cap, tel, monkeypatch):
    pytest.importorskip("openai")
    monkeypatch.delattr(pytest.importorskip("mcp.client.session").ClientSession, "call_tool")
    assert tel.instrument("mcp", "openai").names == ("openai",)
    (message,) = cap.reported()
    assert "lacks a hook" in message
    assert "runspan supports 1.25 and later" in message


def test_connecting_to_a_file_loads_no_http_client_and_no_library(tmp_path):
    program = """
        import sys, runspan
        from runspan._record.integrations.registry import BUILT_IN
        runspan.connect("file").instrument()
        unwanted = {"requests", "http.client", "grpc", *(each.module for each in BUILT_IN.values())}
        print(unwanted & sys.modules.keys())
    """
    assert python(code=program, cwd=tmp_path).stdout == "set()\n"
