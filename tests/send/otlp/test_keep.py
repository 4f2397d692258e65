"""With `Keep`, a share of the ordinary runs leaves, and every run that matters."""

import json
import threading
import time
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.cli import in_a_process
from support.services import scores_at, spans_at

import runspan
from runspan import Usage, config, evaluators, export
from runspan._send.otlp import tail_sampling


def ask(tel, name, *, cost=0.01, seconds=0, tool_fails=False, outcome="done", **who):
    with tel.dispatch(name, **who) as agent:
        tel.chat("m").start().end(usage=Usage(input=100, output=10, cost=cost))
        with suppress(TimeoutError), tel.tool("lookup"):
            time.sleep(seconds)
            if tool_fails:
                raise TimeoutError
        agent.record(outcome=outcome)
    return agent.ref


@pytest.fixture
def keeping(tmp_path):
    """`tel, kept = keeping(share, ...)`. `kept()` closes it and gives the runs in its file."""
    path = tmp_path / "spans.json"

    def build(share, connect=None, **rules):
        keep = runspan.Keep(share, **rules)
        tel = runspan.connect("file", path=path, keep=keep, **(connect or {}))

        def kept():
            assert tel.close().ok
            return list(evaluators.runs(path)) if path.exists() and path.stat().st_size else []

        return tel, kept

    return build


def names(runs):
    return sorted(run.name.removeprefix("invoke_agent ") for run in runs)


def test_runs_that_went_wrong_were_slow_or_were_dear_leave_whole(keeping):
    tel, kept = keeping(0, slower_than_s=1, costlier_than=0.5)
    ask(tel, "ordinary")
    ask(tel, "failed", outcome="failed")
    ask(tel, "paused", outcome="paused")
    ask(tel, "recovered", tool_fails=True)
    ask(tel, "slow", seconds=1.1)
    ask(tel, "dear", cost=0.75)
    runs = kept()
    assert names(runs) == ["dear", "failed", "paused", "recovered", "slow"]
    assert [len(run) for run in runs] == [3] * 5


def test_a_share_of_conversations_leaves_whole(keeping):
    tel, kept = keeping(0.25)
    for _ in range(3):
        for number in range(400):
            ask(tel, "helper", session=f"chat-{number}")
    turns = Counter(run.session for run in kept())
    assert 60 < len(turns) < 140 and set(turns.values()) == {3}


def test_a_late_vote_sends_the_run_that_was_held(keeping):
    tel, kept = keeping(0)
    token = str(ask(tel, "disliked"))
    ask(tel, "ordinary")
    tel.flush()
    tel.score("helpful", 0, by="u-17", target=token)
    (run,) = kept()
    assert (names([run]), len(run), [s.value for s in run.scores]) == (["disliked"], 3, [0])


def test_a_score_inside_a_run_keeps_it_only_if_it_misses_its_threshold(keeping):
    tel, kept = keeping(0)
    for name, value in (("grounded", 0.9), ("made up", 0.2)):
        with tel.dispatch(name):
            tel.score("grounded", value, threshold=0.8)
    assert names(kept()) == ["made up"]


def test_code_can_ask_for_its_run_to_be_kept(keeping):
    tel, kept = keeping(0)
    for name in ("ordinary", "watched"):
        with tel.dispatch(name), tel.tool("lookup"):
            if name == "watched":
                tel.keep()
    assert names(kept()) == ["watched"]


def test_a_vote_that_comes_after_the_hold_is_counted_and_leaves_no_stray_span(keeping):
    tel, kept = keeping(0, hold_s=0.1)
    token = str(ask(tel, "forgotten"))
    time.sleep(0.6)
    ask(tel, "failed", outcome="failed")
    tel.score("helpful", 0, target=token)
    assert names(kept()) == ["failed"]
    assert tel.stats().unsampled_scores == 1


def test_votes_on_runs_that_sample_rate_left_out_are_counted():
    with runspan.Telemetry(TracerProvider(), sample_rate=0) as tel:
        for _ in range(3):
            tel.score("helpful", 0, target=str(ask(tel, "helper")))
    assert tel.stats().unsampled_scores == 3


def test_on_the_users_provider_the_request_goes_with_its_run_and_nothing_else_changes(
    keeping, tmp_path
):
    other, provider, reader = InMemorySpanExporter(), TracerProvider(), InMemoryMetricReader()
    provider.add_span_processor(SimpleSpanProcessor(other))
    tel, kept = keeping(0, {"tracer_provider": provider, "meter_provider": MeterProvider([reader])})
    web = provider.get_tracer("web")
    for outcome in ("done", "failed"):
        with web.start_as_current_span(f"POST /{outcome}"):
            web.start_span(f"log in for {outcome}").end()
            ask(tel, outcome, outcome=outcome)
    assert names(kept()) == ["failed"]
    written = (tmp_path / "spans.json").read_text()
    assert "POST /failed" in written and "log in for failed" in written
    assert "POST /done" not in written and "log in for done" not in written
    assert len(other.get_finished_spans()) == 10
    (resource,) = reader.get_metrics_data().resource_metrics
    metrics = {m.name: m for scope in resource.scope_metrics for m in scope.metrics}
    tokens = metrics["gen_ai.client.inference.usage.input_tokens"].data.data_points
    assert sum(point.value for point in tokens) == 200


def test_report_says_that_its_runs_are_a_sample(keeping, tmp_path):
    tel, kept = keeping(0.1)
    ask(tel, "failed", outcome="failed")
    kept()
    path = tmp_path / "spans.json"
    for arguments in (["report", path], ["compare", path, path]):
        done = in_a_process(*arguments)
        assert "sample that favours failures" in done.stdout + done.stderr


@pytest.mark.parametrize("rules", [{"share": 10}, {"share": 0.1, "slower_than_s": "30s"}])
def test_a_wrong_rule_raises_at_set_up(rules):
    with pytest.raises((TypeError, ValueError), match=list(rules)[-1]):
        runspan.Keep(**rules)


def test_a_back_end_for_models_does_not_get_the_services_health_checks():
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.send_header("content-length", "0")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        provider, url = TracerProvider(), f"http://127.0.0.1:{server.server_port}"
        web = provider.get_tracer("web")
        with runspan.connect("phoenix", endpoint=url, tracer_provider=provider) as tel:
            web.start_span("GET /healthz").end()
            with web.start_as_current_span("POST /ask"):
                web.start_span("log in").end()
                ask(tel, "helper")
        server.shutdown()
    sent = b"".join(bodies)
    assert all(name in sent for name in (b"POST /ask", b"log in", b"invoke_agent helper"))
    assert b"healthz" not in sent


def test_a_wanted_trace_leaves_while_it_goes_on(keeping, tmp_path):
    tel, kept = keeping(0)
    with tel.dispatch("helper"):
        tel.tool("first").start().end()
        tel.flush()
        assert (tmp_path / "spans.json").read_text() == ""
        tel.tool("second").start().end(error=True)
        tel.tool("third").start().end()
        tel.flush()
        assert (tmp_path / "spans.json").read_text().count('"name":"execute_tool') == 3
    assert [len(run) for run in kept()] == [4]


def test_a_trace_that_is_undecided_at_the_end_leaves(keeping):
    provider = TracerProvider()
    tel, kept = keeping(0, {"tracer_provider": provider})
    with provider.get_tracer("web").start_as_current_span("POST /ask"):
        ask(tel, "helper")
        assert names(kept()) == ["helper"]


def test_the_budget_sends_what_is_undecided_and_drops_the_oldest_held(keeping, monkeypatch):
    monkeypatch.setattr(tail_sampling, "BUDGET_BYTES", 200_000)
    tel, kept = keeping(0)
    refs = [ask(tel, f"run {number}") for number in range(200)]
    for ref in (refs[0], refs[-1]):
        tel.score("helpful", 0, target=ref)
    with tel.dispatch("long"):
        for _ in range(500):
            tel.tool("step").start().end()
    assert sorted(map(len, kept())) == [3, 501]
    assert tel.stats().unsampled_scores == 1


def test_a_late_score_that_meets_its_threshold_sends_nothing(keeping):
    tel, kept = keeping(0)
    tel.score("grounded", 0.9, threshold=0.8, target=ask(tel, "helper"))
    assert (kept(), tel.close().unsampled_scores) == ([], 1)


def test_a_run_that_paused_in_another_process_is_kept_when_it_goes_on(keeping):
    with runspan.Telemetry(TracerProvider()) as elsewhere:
        paused, done = (str(ask(elsewhere, "first", outcome=each)) for each in ("paused", "done"))
    tel, kept = keeping(0)
    ask(tel, "resumed", parent=paused)
    ask(tel, "follows", parent=done)
    assert names(kept()) == ["resumed"]


def test_the_draw_is_the_same_for_a_raw_and_a_hashed_session(tmp_path):
    for form in ("raw", "hashed"):
        privacy, keep = runspan.Privacy(conversation_id=form), runspan.Keep(0.5)
        with runspan.connect("file", path=tmp_path / form, privacy=privacy, keep=keep) as tel:
            for number in range(40):
                ask(tel, str(number), session=f"chat-{number}")
    raw, hashed = (names(evaluators.runs(tmp_path / form)) for form in ("raw", "hashed"))
    assert raw == hashed and 5 < len(raw) < 35


@pytest.mark.parametrize("provider", [None, TracerProvider()], ids=["own", "users"])
def test_a_back_end_gets_scores_only_with_their_runs(langfuse, provider):
    service = langfuse()
    tel = runspan.connect("langfuse", keep=runspan.Keep(0), tracer_provider=provider)
    for name in ("ordinary", "disliked"):
        with tel.dispatch(name) as agent:
            tel.score(f"length of {name}", 1)
    tel.score("helpful", 0, target=agent.ref)
    stats = tel.close()
    assert list(spans_at(service)) == ["invoke_agent disliked"]
    assert sorted(each["name"] for each in scores_at(service)) == ["helpful", "length of disliked"]
    assert (stats.ok, stats.pending, stats.unsampled_scores) == (True, 0, 1)


def on_a_provider(path):
    return runspan.Telemetry(export.provider("file", path=path, keep=runspan.Keep(0)))


def from_a_config_file(path):
    observer = {"uses": "otlp", "options": {"file": path.name, "keep": {"share": 0, "hold_s": 60}}}
    settings = path.with_name("runspan.yaml")
    settings.write_text(json.dumps({"observability": {"observers": [observer]}}))
    return config.load(settings, tracer_provider=TracerProvider())


@pytest.mark.parametrize("set_up", [on_a_provider, from_a_config_file])
def test_the_other_set_ups_take_it_too(set_up, tmp_path):
    with set_up(path := tmp_path / "spans.json") as tel:
        ask(tel, "ordinary")
        ask(tel, "failed", outcome="failed")
        tel.score("helpful", 0, target=ask(tel, "disliked"))
        with tel.dispatch("watched"):
            tel.keep()
    assert names(evaluators.runs(path)) == ["disliked", "failed", "watched"]
