"""Runs and scores go to a real Phoenix and a real MLflow, and come back."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import requests
from opentelemetry.sdk.trace import TracerProvider
from support.judged import ANSWER, QUESTION, ask, data
from support.receivers import eventually
from support.recipes import recipe, save_a_run
from support.traced import EVERYTHING

import runspan
from runspan import Usage, backends, evaluators
from runspan._read.loading.documents import spans_in
from runspan._read.traces.choosing import Choice
from runspan._send.backends import mlflow

pytestmark = pytest.mark.timeout(400)

TOOLS = [
    ("lookup", {"order": "QX-1187", "lines": [1, 2]}, "shipped from Rotterdam"),
    ("count", "QX-1187", "42"),
    ("stock", {"sku": "A-1"}, {"result": "four"}),
    ("nearby", {"sku": "A-1"}, ["Delft", 12]),
]
MANY = 510  # MLflow's longest page has 500 traces.
TRACE_LIST = """{ project: getProjectByName(name: "web") {
  spans(first: 9, filterCondition: "parent_span is None") { edges { node {
    statusCode trace { traceAnnotations { name score } } } } } } }"""


class Service:
    def __init__(self, backend, name):
        self.kind, self.server = backend
        self.name, self.where = name, {"endpoint": self.server.url, "service_name": name}
        self.flags = "--from", self.kind, "--endpoint", self.server.url, "--service-name", name

    def connect(self, **options):
        return runspan.connect(self.kind, **self.where, privacy=EVERYTHING, **options)

    def runs(self):
        return list(evaluators.runs(backends.source(self.kind, **self.where)))

    def once_it_has(self, runs, spans):
        def whole():
            try:
                found = self.runs()
            except OSError:  # It has not made the project yet.
                return None
            return len(found) == runs and sum(map(len, found)) == spans and found

        return eventually(whole, 120)


def test_a_run_comes_back_as_it_was_written(backend):
    shop, labels = Service(backend, "a shop"), {"prompt": "v2", "shard": 3, "year": "2024"}
    usage = Usage(input=900, output=12, cache_read=600, cost=0.5)
    with shop.connect() as tel, tel.dispatch("helper", input=QUESTION, labels=labels) as agent:
        tel.chat("large", provider="openai").start().end(usage=usage)
        for name, arguments, result in TOOLS:
            tel.tool(name, input=arguments).start().end(output=result)
        agent.record(output=ANSWER * 50)
        tel.score("grounded", 0.9, label="mostly", explanation="It cites.", by="judge-v2")
    (run,) = shop.once_it_has(runs=1, spans=6)
    assert (run.question, run.answer, run.labels) == (QUESTION, ANSWER * 50, labels)
    assert [(call.name, call.arguments, call.result) for call in run.tool_calls] == TOOLS
    assert run.usage == usage
    assert [(s.words, s.by, s.explanation) for s in run.scores] == [
        ("grounded 0.9 mostly", "judge-v2", "It cites.")
    ]


def test_more_than_a_page_comes_back_whole_and_oldest_first(backend):
    busy = Service(backend, "busy")
    with busy.connect() as tel:
        for number in range(MANY):
            ask(tel, str(number))
        assert tel.flush(120).ok
    found = busy.once_it_has(runs=MANY, spans=2 * MANY)
    assert [run.question for run in found] == list(map(str, range(MANY)))


def test_evaluate_files_each_score_once_and_a_changed_one_replaces_it(backend, tmp_path):
    judged = Service(backend, "judged")
    with judged.connect() as tel:
        ref = ask(tel, QUESTION)
    judged.once_it_has(runs=1, spans=2)
    reads_a_file = f"def grade(run): return int(open({str(tmp_path / 'mark')!r}).read())"
    (path := tmp_path / "graders.py").write_text(reads_a_file)
    for mark, flags, held in [(1, (), 1), (2, (), 1), (3, ("--again",), 3)]:
        (tmp_path / "mark").write_text(str(mark))
        assert data("evaluate", *judged.flags, "--with", f"{path}:grade", *flags)[0] == 0
        assert judged.server.scores("judged", ref) == [("grade", held)]
    assert data("report", *judged.flags)[1]["total"]["scores"] == {"grade": {"count": 1, "mean": 3}}


def test_under_a_web_frameworks_span_the_list_shows_the_score_and_the_failure(backend):
    web, provider = Service(backend, "web"), TracerProvider()
    with web.connect(tracer_provider=provider) as tel:
        with provider.get_tracer("web").start_as_current_span("POST /ask") as request:
            ref = ask(tel, QUESTION, outcome="failed")
        for vote in (1, 0):
            tel.score("helpful", vote, target=str(ref))
    (run,) = web.once_it_has(runs=1, spans=3)
    assert ([score.value for score in run.scores], request.status.is_unset) == ([0], True)
    if web.kind == "phoenix":
        reply = requests.post(f"{web.server.url}/graphql", json={"query": TRACE_LIST}, timeout=30)
        (listed,) = reply.json()["data"]["project"]["spans"]["edges"]
        scores = {"traceAnnotations": [{"name": "helpful", "score": 0}]}
        assert listed["node"] == {"statusCode": "ERROR", "trace": scores}


@pytest.mark.parametrize("backend", ["mlflow"], indirect=True)
def test_a_replacement_that_mlflow_refuses_leaves_the_earlier_score(backend, monkeypatch):
    votes, faults = Service(backend, "votes"), []
    with votes.connect(on_error=faults.append) as tel:
        ref = ask(tel, QUESTION)
        tel.score("helpful", 1, target=ref)
        assert tel.flush(60).ok
        whole = mlflow._assessment
        monkeypatch.setattr(mlflow, "_assessment", lambda score: whole(score) | {"feedback": None})
        tel.score("helpful", 0, target=ref)
    assert "helpful" in str(faults)
    assert votes.server.scores("votes", ref) == [("helpful", 1)]


def test_an_unknown_project_is_named(backend):
    with pytest.raises(OSError, match="'absent'"):
        Service(backend, "absent").runs()


def test_the_recipe_for_its_own_runner(backend, tmp_path):
    name, server = backend
    title = {"phoenix": "Phoenix's run_experiment", "mlflow": "mlflow.genai.evaluate"}[name]
    save_a_run(tmp_path)
    python = Path(os.environ["RUNSPAN_TEST_BACKENDS"], "bin", "python")
    variables = dict.fromkeys(("PHOENIX_COLLECTOR_ENDPOINT", "MLFLOW_TRACKING_URI"), server.url)
    place = {"cwd": tmp_path, "env": os.environ | server.settings | variables}
    printed = subprocess.check_output([python, "-c", recipe(title)], text=True, **place)
    if name == "mlflow":
        assert re.search(r"'is_short/mean': .*1\.0", printed)
    else:
        (run,) = evaluators.runs(tmp_path / "trials.json")
        assert (run.labels, run.answer) == ({"case": "shoes"}, "Returns are free.")


def test_a_session_is_fetched_alone_and_its_new_score_replaces_the_old(backend):
    def turns(session):
        return len(session)

    service = Service(backend, "talks")
    source = backends.source(service.kind, **service.where)
    for total, owners in ((3, "aab"), (4, "a")):
        with service.connect() as tel:
            for who in owners:
                ask(tel, QUESTION, session=f"chat-{who}", principal=who, labels={"plan": who})
        service.once_it_has(total, 2 * total)
        with service.connect() as tel:
            evaluators.evaluate_runs(tel, evaluators.sessions(source, session="chat-a"), [turns])
        assert tel.close().ok
    found = [[score.value for score in each.scores] for each in evaluators.sessions(source)]
    assert found == [[3], []]
    narrow = [Choice(session="chat-b"), Choice(principal="b")]
    for choice in narrow + [Choice(labels={"plan": "b"})] * (service.kind == "phoenix"):
        fetched = [span for record in source._records(choice) for span in spans_in(record)[0]]
        assert len({span.trace_id for span in fetched}) == 1, choice


def test_a_held_run_arrives_with_its_late_vote(backend):
    service = Service(backend, "sampled")
    with service.connect(keep=runspan.Keep(0)) as tel:
        ask(tel, "ordinary")
        disliked = ask(tel, "disliked")
        tel.flush()
        tel.score("helpful", 0, target=str(disliked))
    assert tel.close().ok
    (run,) = service.once_it_has(runs=1, spans=2)
    assert (run.question, [score.value for score in run.scores]) == ("disliked", [0])
