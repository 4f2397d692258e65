import json

import pytest
from opentelemetry import trace
from support.cli import runspan
from support.scripted import everything

from runspan import Privacy, evaluators
from runspan.export import JsonFileExporter

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": "p", "gen_ai.request.model": "m"}


def foreign(cap, attributes, **options):
    tracer = cap.provider.get_tracer("other")
    return tracer.start_as_current_span("chat m", attributes=attributes, **options)


def codes(cap, consumer=None):
    return {problem.code for problem in evaluators.check(cap.spans, consumer)}


@pytest.mark.parametrize("profile", ["default", "structured", "agentcore"])
@pytest.mark.parametrize("older_names", [False, True])
@pytest.mark.parametrize("content", [False, True])
def test_our_own_output_has_no_fault(traced, tmp_path, profile, older_names, content):
    cap = traced(profile=profile, older_names=older_names, privacy=Privacy(content, content))
    everything(cap.telemetry)
    JsonFileExporter(tmp_path / "spans").export(cap.spans)
    done = runspan("check", tmp_path / "spans", "--json")
    assert (json.loads(done.stdout)["findings"], done.exit_code) == ([], 0)


@pytest.mark.parametrize(
    ("attributes", "consumer", "code"),
    [
        ({"gen_ai.operation.name": "execute_tool"}, None, "missing_attribute"),
        ({**CHAT, "gen_ai.usage.input_tokens": "9"}, None, "wrong_type"),
        ({**CHAT, "gen_ai.usage.prompt_tokens": 9}, None, "old_name"),
        ({**CHAT, "gen_ai.input.messages": '[{"role": "user", "par'}, None, "bad_content"),
        ({**CHAT, "gen_ai.input.messages": '[{"content": "hi"}]'}, None, "bad_content"),
        ({**CHAT, "note": "ghp_" + "Zq7Xk2Vw9Jm4" * 3}, None, "leaked_credential"),
        ({**CHAT, "note": "x" * 2049}, "tempo", "over_limit"),
        ({**CHAT, "note": "x" * 65_537}, "google", "over_limit"),
        ({**CHAT, "note": "x" * 200_001}, "xray", "over_limit"),
        (CHAT, "agentcore", "skipped"),
    ],
)
def test_fault_is_found_by_span_with_a_remedy(cap, attributes, consumer, code):
    with foreign(cap, attributes):
        pass
    problems = evaluators.check(cap.spans, consumer)
    assert code in codes(cap, consumer)
    assert all(problem.remedy and "Zq7" not in repr(problem) for problem in problems)
    assert problems[0].span == "chat m"


def test_tokens_counted_twice_and_a_missing_parent_are_found(cap, tmp_path):
    counted = {**CHAT, "gen_ai.usage.input_tokens": 9}
    lost = trace.set_span_in_context(cap.provider.get_tracer("other").start_span("never ended"))
    with foreign(cap, counted, context=lost), foreign(cap, counted):
        pass
    assert codes(cap) == {"tokens_counted_twice", "broken_parent"}
    JsonFileExporter(tmp_path / "spans").export(cap.spans)
    done = runspan("check", tmp_path / "spans")
    assert (done.exit_code, "chat m" in done.stdout) == (1, True)
