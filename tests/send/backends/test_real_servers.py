"""Scores in a real Phoenix and a real MLflow, read back through their own APIs."""

import pytest
from support.cli import runspan as command_line
from support.needs import FIXTURES, python
from support.receivers import eventually
from support.scripted import support_run

import runspan

pytestmark = pytest.mark.timeout(400)

LATE_SCORE = """
import sys, runspan
with runspan.connect(sys.argv[1], endpoint=sys.argv[2], service_name="shop") as tel:
    tel.score("helpful", label="yes", evaluator="human", target=sys.argv[3])
"""


def test_scores_from_during_after_and_elsewhere_arrive_once_each(backend):
    name, server = backend
    faults = []
    tel = runspan.connect(name, endpoint=server.url, service_name="shop", on_error=faults.append)
    with tel.workflow("day") as day:
        tel.score("in scope", 1.0)
        agent = support_run(tel)
    tel.score("grounded", 0.5, target=agent)
    assert tel.close(60).ok
    assert python(name, server.url, agent.ref, code=LATE_SCORE).stderr == ""

    eventually(lambda: len(server.scores("shop", agent.ref)) >= 2)
    assert server.scores("shop", agent.ref) == [("grounded", 0.5), ("helpful", "yes")]
    assert server.scores("shop", day.ref) == [("in scope", 1.0)]
    assert server.span_names("shop", day.ref).count("chat m") == 2
    assert faults == []


def test_import_sends_a_session_by_the_back_ends_name(backend, tmp_path):
    name, server = backend
    session, copy = FIXTURES / "agents" / "claude-transcript.jsonl", tmp_path / "copy.json"
    where = ["--to", name, "--endpoint", server.url, "--service-name", "sessions"]
    assert command_line("import", session, *where, "--otlp-json", copy).exit_code == 0
    spans = runspan.evaluators.collect(copy)
    ref = runspan.Ref(f"{spans[0].context.trace_id:032x}", "0" * 16, "any")
    wanted = sorted(span.name for span in spans)
    eventually(lambda: sorted(server.span_names("sessions", ref)) == wanted)


def test_its_sum_has_the_tokens_that_only_an_agent_reported(backend):
    name, server = backend
    tel = runspan.connect(name, endpoint=server.url, service_name="sums")
    with tel, tel.workflow("day") as day:
        with tel.dispatch("delegating") as agent:
            tel.chat("m").start().end(usage=runspan.Usage(input=400, output=40))
            agent.record(usage=runspan.Usage(input=700, output=70))
        tel.dispatch("opaque").start().end(usage=runspan.Usage(input=5, output=1))
    eventually(lambda: len(server.span_names("sums", day.ref)) >= 5)
    assert eventually(lambda: server.tokens("sums", day.ref)) == 776
