import os
import sys
from contextlib import ExitStack

import pytest
from support.cli import spans_of
from support.needs import ROOT, program, python
from support.receivers import eventually, free_port
from support.servers import running

from runspan import evaluators
from runspan._read.traces import tree

EXAMPLES = ROOT / "examples"


@pytest.fixture
def example(tmp_path):
    def run(name, **options):
        done = python(EXAMPLES / f"{name}.py", cwd=tmp_path, **options)
        assert done.returncode == 0, done.stderr
        return spans_of(tmp_path / "trace.otlp.json")

    return run


def outline(spans):
    """Each span as its path from the root, with its outcome unless that is done."""
    lines, path = [], []
    for branch in tree.grow(spans):
        ends = branch.span.attributes.get("runspan.outcome", "done")
        path[branch.depth :] = [branch.span.name + f" [{ends}]" * (ends != "done")]
        lines.append(" > ".join(path))
    return lines


def test_agent_loop_has_a_retry_and_overlapping_tools(example):
    spans = example("agent_loop")
    assert "invoke_workflow support > task answer > attempt [failed]" in outline(spans)
    first, second = [span for span in spans if span.name.startswith("execute_tool")]
    assert (first.parent, second.start_time < first.end_time) == (second.parent, True)
    assert evaluators.check(spans) == []


def test_score_from_a_second_process_is_under_the_agent(example):
    assert outline(example("late_score"))[1:] == ["invoke_agent helper > runspan.evaluation"]


def test_own_events_keep_their_times(example):
    spans = example("own_events")
    assert outline(spans)[2] == "invoke_agent helper > execute_tool find_order [failed]"
    assert spans[-1].end_time - spans[-1].start_time == 1_300_000_000


def test_fix_until_pass_flags_the_suspicious_pass(example):
    spans = example("fix_until_pass")
    attempts = [span for span in spans if span.name == "attempt"]
    assert [a.attributes["runspan.attempt.satisfied"] for a in attempts] == [False, False, True]
    assert [len(attempt.events) for attempt in attempts] == [2, 3, 2]
    tool = "attempt > invoke_agent claude-code > turn > execute_tool Write"
    assert sum(line.endswith(tool) for line in outline(spans)) == 3


@pytest.mark.parametrize(
    ("name", "module"), [("strands_agent", "strands"), ("adk_agent", "google.adk")]
)
def test_frameworks_own_spans_nest_obey_the_policy_and_are_scored(example, tmp_path, name, module):
    pytest.importorskip(module)
    lines = outline(example(name))
    assert all(line.startswith("invoke_workflow support > task answer > ") for line in lines[2:])
    assert any(line.endswith("execute_tool find_order") for line in lines)
    assert any(line.endswith("invoke_agent helper > runspan.evaluation") for line in lines)
    written = (tmp_path / "trace.otlp.json").read_text(encoding="utf-8")
    spans = spans_of(tmp_path / "trace.otlp.json")
    calls = [span.attributes for span in spans if span.name.startswith(("chat", "generate_"))]
    (root,) = [span.attributes for span in spans if span.parent is None]
    billed = sum(call["gen_ai.usage.input_tokens"] for call in calls)
    assert root["runspan.usage.input_tokens"] == billed > 0
    assert ("Where is my order?" in written, "Private Lane" in written) == (True, False)


def test_check_finds_real_faults_in_strands_spans(example):
    pytest.importorskip("strands")
    found = {problem.code for problem in evaluators.check(example("strands_agent"))}
    assert found >= {"old_name", "missing_attribute", "tokens_counted_twice"}


def test_celery_run_is_one_trace(example, tmp_path):
    pytest.importorskip("celery")
    port = free_port()
    settings = {"REDIS_URL": f"redis://127.0.0.1:{port}", "PYTHONPATH": str(EXAMPLES)}
    place = {"cwd": tmp_path, "env": os.environ | settings}
    with ExitStack() as stack:
        redis = [program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
        stack.enter_context(running(redis, port, **place))
        for queue in ("celery", "approved"):
            worker = ["-A", "celery_fan_out", "worker", "-Q", queue, "-P", "solo", "-n", queue]
            stack.enter_context(running([sys.executable, "-m", "celery", *worker], **place))
        example("celery_fan_out", env=place["env"])
        eventually(lambda: len(spans_of(tmp_path / "trace.otlp.json")) == 14)
    root, *lines = outline(spans_of(tmp_path / "trace.otlp.json"))
    assert [line.removeprefix(f"{root} > ") for line in lines] == [
        "task reserve",
        "task reserve > attempt",
        "task reserve > attempt > execute_tool reserve",
        "task charge",
        "task charge > attempt [failed]",
        "task charge > attempt [failed] > execute_tool charge [failed]",
        "task charge > attempt",
        "task charge > attempt > execute_tool charge",
        "task refund",
        "task refund > invoke_agent refunds [paused]",
        "task refund > invoke_agent refunds [paused] > invoke_agent refunds",
        "task refund > invoke_agent refunds [paused] > invoke_agent refunds > execute_tool refund",
        "runspan.evaluation",
    ]
