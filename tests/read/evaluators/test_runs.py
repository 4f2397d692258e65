"""Saved traces, read back as runs."""

import hashlib
import json
import time
from datetime import datetime, timedelta, timezone

import pytest
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanKind, StatusCode
from support.cli import runspan as command
from support.judged import ANSWER, QUESTION, ask, data, messages, runs, scores, to_file
from support.needs import shared

import runspan
from runspan import Privacy, Usage, evaluators
from runspan.evaluators import Judgement

SESSION = "claude-transcript/b3a7bd3c-5a10-4e7b-8ff0-7fc0cd6d1093.jsonl"


def test_a_run_says_what_it_was_and_whom_it_was_for(recorded):
    tel, spans = recorded(privacy=Privacy(content=True, conversation_id="raw"))
    who = {"session": "chat-42", "principal": "u-7", "tenant": "acme"}
    ref = ask(tel, QUESTION, outcome="failed", labels={"prompt": "v2", "shard": 3}, **who)
    (run,), top = runs(spans()), spans()[-1]
    assert (run.trace_id, run.ref.span_id, run.outcome) == (ref.trace_id, ref.span_id, "failed")
    assert "helper" in run.name
    assert run.started.utcoffset() is not None
    assert run.started.timestamp() == pytest.approx(top.start_time / 1e9, abs=1e-3)
    assert run.duration_s == pytest.approx((top.end_time - top.start_time) / 1e9, abs=1e-5)
    assert {name: getattr(run, name) for name in who} == who
    assert run.labels == {"prompt": "v2", "shard": 3}
    assert (run.question, run.answer) == (QUESTION, ANSWER)


def test_what_was_not_recorded_is_none(recorded):
    tel, spans = recorded(privacy=Privacy())
    with tel.dispatch("helper", input=QUESTION) as agent:
        tel.tool("lookup", input={"order": "QX-1187"}).start().end(output="sent")
        agent.record(output=ANSWER)
    (run,) = runs(spans())
    assert (run.question, run.answer, run.session, run.labels) == (None, None, None, {})
    assert [(c.name, c.arguments, c.result) for c in run.tool_calls] == [("lookup", None, None)]


@pytest.mark.parametrize("profile", ["default", "agentcore", "phoenix"])
def test_tool_calls_are_in_order_of_start_with_their_values_as_they_were(recorded, profile):
    tel, spans = recorded(profile=profile)
    values = [
        ({"order": "QX-1187"}, "Returns are free."),
        ("QX-1187", "42"),
        ({"input": "a"}, {"result": "ok"}),
        ({"page": 2}, ["a", 1]),
        ({"page": 3}, 7),
    ]
    with tel.dispatch("helper", session="chat-42"):
        tools = [
            tel.tool(f"tool_{n}", call_id=f"call_{n}", input=given).start()
            for n, (given, _) in enumerate(values)
        ]
        for tool, (_, result) in reversed(list(zip(tools, values, strict=False))):
            tool.end(output=result)
        tel.tool("refund", call_id="call_5").start().end(error=PermissionError())
    *calls, refund = runs(spans())[0].tool_calls
    assert [(call.arguments, call.result) for call in calls] == values
    assert [(call.name, call.call_id, call.outcome, call.ref.span_id) for call in calls] == [
        (f"tool_{n}", f"call_{n}", "done", tool.ref.span_id) for n, tool in enumerate(tools)
    ]
    assert (refund.name, refund.outcome) == ("refund", "failed")


def test_a_folder_that_holds_a_run_twice_gives_it_once_with_each_token_once(tmp_path):
    sinks = [runspan.sinks.FileSink(tmp_path / "trace.jsonl")]
    with to_file(tmp_path / "spans.json", sinks=sinks) as tel:
        with tel.workflow("support"), tel.dispatch("helper") as agent:
            usage = Usage(input=100, output=10, cache_read=60, cost=0.5)
            tel.chat("large", provider="openai").start().end(usage=usage)
            with tel.tool("delegate"):
                ask(tel, "a part of it")
        tel.score("helpful", 1, target=agent.ref)
    for source in (tmp_path / "spans.json", str(tmp_path / "trace.jsonl"), tmp_path):
        (run,) = runs(source)
        used = run.usage
        assert (used.input, used.output, used.cache_read, used.cost) == (200, 20, 60, 0.75)
        assert (len(run.tool_calls), scores(run)) == (1, [("helpful", 1)])


def test_a_run_is_a_sequence_of_its_spans_without_those_of_scores(recorded):
    tel, spans = recorded()
    ref = ask(tel, QUESTION)
    tel.score("helpful", 1, target=ref)
    tel.score("of nothing", 1)  # It gets a trace of its own, which is no run.
    (run,) = runs(spans())
    assert len(run) == 2 and isinstance(run[0], ReadableSpan)
    assert sorted(span.name for span in run) == ["chat large", "invoke_agent helper"]
    evaluators.evaluate(tel, run, lambda given: Judgement("spans", len(given)))
    assert scores(runs(spans())[0]) == [("helpful", 1), ("spans", 2)]


def test_under_a_web_frameworks_span_the_top_is_the_agent(side_by_side):
    tel, tracer, exporter = side_by_side
    tracer.start_span("GET /health", kind=SpanKind.SERVER).end()
    request = {"http.request.method": "POST", "http.route": "/ask"}
    with tracer.start_as_current_span("POST /ask", kind=SpanKind.SERVER, attributes=request):
        ref = ask(tel, QUESTION, outcome="failed", labels={"prompt": "v2"})
        time.sleep(0.05)
    (run,) = runs(exporter)
    assert (run.ref.span_id, run.outcome, run.question) == (ref.span_id, "failed", QUESTION)
    assert run.labels == {"prompt": "v2"}
    *_, agent, _ = exporter.get_finished_spans()
    assert run.duration_s == pytest.approx((agent.end_time - agent.start_time) / 1e9, abs=1e-3)


def test_another_tracers_spans_are_a_run(side_by_side):
    _, tracer, exporter = side_by_side
    tokens = {"gen_ai.usage.input_tokens": 80, "gen_ai.usage.output_tokens": 8}
    agent = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": "scout",
        "gen_ai.conversation.id": "chat-42",
        "gen_ai.input.messages": messages("user", QUESTION),
        "gen_ai.output.messages": messages("assistant", ANSWER),
    }
    tool = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "lookup",
        "gen_ai.tool.call.id": "call_1",
        "gen_ai.tool.call.arguments": '{"order": "QX-1187"}',
    }
    with tracer.start_as_current_span("invoke_agent scout", attributes=agent | tokens):
        tracer.start_span("chat", attributes={"gen_ai.operation.name": "chat"} | tokens).end()
        with tracer.start_as_current_span("execute_tool lookup", attributes=tool) as span:
            span.set_status(StatusCode.ERROR)
    (run,) = runs(exporter, session="chat-42")
    assert (run.question, run.answer, run.outcome) == (QUESTION, ANSWER, "done")
    assert (run.usage.input, run.usage.output, run.usage.cost) == (80, 8, None)
    assert [(c.name, c.call_id, c.arguments, c.outcome) for c in run.tool_calls] == [
        ("lookup", "call_1", {"order": "QX-1187"}, "failed")
    ]


def test_a_coding_agents_session_is_one_run_with_its_sub_agents():
    row = json.loads(shared("samples", "expected.json").read_text())[SESSION][
        "with_sub_agent_files"
    ]
    (run,) = runs(shared("samples", SESSION))
    assert (run.usage.input, run.usage.output) == (row["input_tokens"], row["output_tokens"])
    assert sorted(call.name for call in run.tool_calls) == ["Bash"] * 4 + ["Task"] * 4
    assert run.started.astimezone(timezone.utc).date().isoformat() == "2026-02-08"


def test_a_judge_can_read_what_a_coding_agent_recorded():
    (run,) = runs(shared("samples", "codex-exec", "three-commands.jsonl"))
    assert run.question is None  # This format has no prompt.
    assert "`echo step3`" in run.answer
    assert ["echo step2" in str(call.arguments) for call in run.tool_calls] == [False, True, False]


def test_runs_come_oldest_first_and_since_leaves_out_the_older(side_by_side):
    _, tracer, exporter = side_by_side
    now = datetime.now(timezone.utc)
    for hours in (1, 72, 5):
        start = int((now - timedelta(hours=hours)).timestamp() * 1e9)
        asked = {"gen_ai.input.messages": messages("user", f"{hours}h")}
        attributes = {"gen_ai.operation.name": "chat"} | asked
        tracer.start_span("chat", attributes=attributes, start_time=start).end(start + 10**9)

    def ages(**filters):
        return [run.question for run in runs(exporter, **filters)]

    assert ages() == ["72h", "5h", "1h"]
    assert ages(since="1d") == ["5h", "1h"]
    assert ages(since=now - timedelta(hours=2)) == ["1h"]
    with pytest.raises(ValueError):
        ages(since="the other day")


def test_runs_are_chosen_by_a_raw_or_hashed_session_and_by_all_the_labels(recorded):
    tel, spans = recorded()
    ask(tel, "a", session="chat-1", labels={"prompt": "v1", "plan": "free"})
    ask(tel, "b", session="chat-2", labels={"prompt": "v1", "plan": "paid"})
    ask(tel, "c", session="chat-1", labels={"prompt": "v2", "plan": "paid"})
    ask(tel, "d")

    def chosen(**filters):
        return "".join(run.question for run in runs(spans(), **filters))

    hashed = hashlib.sha256(b"chat-1").hexdigest()
    assert runs(spans())[0].session == hashed
    assert (chosen(session="chat-1"), chosen(session=hashed)) == ("ac", "ac")
    assert chosen(labels={"prompt": "v1"}) == "ab"
    assert chosen(labels={"prompt": "v1", "plan": "paid"}) == "b"
    assert chosen(session="chat-2", labels={"prompt": "v2"}) == ""


@pytest.mark.parametrize("profile", ["default", "phoenix", "mlflow", "langfuse"])
@pytest.mark.parametrize("value", ["Returns within 30 days.", ["a page", "another"], 30])
def test_a_result_that_is_no_object_is_in_the_conventions_attribute(recorded, profile, value):
    tel, spans = recorded(profile=profile)
    tel.tool("search", call_id="c1", input="returns").start().end(output=value)
    found = spans()[0].attributes
    assert json.loads(found["gen_ai.tool.call.result"]) == {"result": value}
    assert json.loads(found["gen_ai.tool.call.arguments"]) == {"input": "returns"}
    assert evaluators.check(spans()) == []


def test_show_draws_the_one_run_whose_trace_id_or_run_id_starts_so(tmp_path):
    with to_file(path := tmp_path / "spans.json") as tel:
        ref = [ask(tel, question) for question in "abc"][1]
    for start in (ref.trace_id[:10], ref.run_id[:10]):
        code, found = data("show", path, "--run", start)
        assert (code, [span["trace_id"] for span in found["spans"]]) == (0, [ref.trace_id] * 2)
    unknown = command("show", path, "--run", "0123456789ab")
    assert unknown.exit_code and unknown.stderr and "Traceback" not in unknown.stderr


def test_a_second_by_gives_both_groupings(tmp_path):
    with to_file(path := tmp_path / "spans.json") as tel, tel.dispatch("helper"):
        tel.tool("lookup").start().end()
    done = command("report", path, "--by", "agent", "--by", "tool")
    assert done.exit_code == 0 and "helper" in done.stdout and "lookup" in done.stdout


def test_a_path_that_cannot_be_read_raises_at_once_with_its_name(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        evaluators.runs(tmp_path / "absent.json")
    (tmp_path / "notes.txt").write_text("Buy milk.")
    with pytest.raises(ValueError, match=r"notes\.txt: line 1"):
        evaluators.runs(tmp_path)


def test_what_is_read_only_in_part_gives_a_warning(tmp_path, caplog):
    with to_file(path := tmp_path / "spans.json") as tel:
        ask(tel, QUESTION)
    path.write_bytes(path.read_bytes() + path.read_bytes()[:200])
    assert len(runs(path)) == 1
    assert "line 2" in caplog.text
