"""Another instrumentor's real spans, through the check and the guard."""

import pytest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from runspan import Privacy, evaluators, export

KEY = "sk-proj-" + "Zq7Xk2Vw9Jm4" * 4


def test_check_finds_its_faults_and_the_guard_keeps_its_content_in(cap, model):
    instrumentor = pytest.importorskip("openinference.instrumentation.openai").OpenAIInstrumentor()
    from openai import OpenAI

    instrumentor.instrument(tracer_provider=cap.provider)
    try:
        OpenAI().chat.completions.create(
            model="m", messages=[{"role": "user", "content": f"MARK {KEY}"}]
        )
    finally:
        instrumentor.uninstrument()
    assert {p.code for p in evaluators.check(cap.spans)} >= {
        "leaked_credential",
        "missing_attribute",
    }
    export.guard(guarded := InMemorySpanExporter(), privacy=Privacy()).export(cap.spans)
    (span,) = guarded.get_finished_spans()
    assert "MARK" not in span.to_json()
    assert "All done" not in span.to_json()
    assert span.attributes["llm.token_count.prompt"] == 100
