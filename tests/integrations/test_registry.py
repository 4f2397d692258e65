import os
import sys
from importlib import metadata

import pytest
from support.needs import python
from support.receivers import values


def test_unknown_name_lists_the_known_ones(tel):
    with pytest.raises(ValueError, match="'langgraph', 'pydantic_ai'"):
        tel.instrument("langraph")


@pytest.mark.parametrize("version", [None, "0.2.1"])
def test_missing_or_old_framework_says_what_to_install(tel, monkeypatch, version):
    def installed(name):
        if version is None:
            raise metadata.PackageNotFoundError
        return version

    monkeypatch.setattr(metadata, "version", installed)
    with pytest.raises(ImportError, match=r"pip install \"runspan\[langgraph\]\""):
        tel.instrument("langgraph")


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
    assert "runspan supports 1.30 to" in message


def test_slow_library_is_not_imported_for_us_and_is_traced_once_it_is():
    pytest.importorskip("mcp")
    program = """
        import sys, runspan
        from runspan.integrations import registry
        registry.BUILT_IN = {"mcp": registry.BUILT_IN["mcp"]}
        runspan.Telemetry().instrument()
        print("mcp" in sys.modules)
        import mcp
        print(type(vars(mcp.ClientSession)["call_tool"]).__name__)
    """
    assert python(code=program).stdout.split() == ["False", "FunctionWrapper"]
