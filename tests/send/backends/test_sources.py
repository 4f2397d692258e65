"""Reading Jaeger itself, and stand-ins for Tempo and Langfuse that keep their documented limits."""

import json
import random
import time
from datetime import datetime, timezone
from urllib.parse import parse_qsl, urlsplit

import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from support.cli import runspan as command
from support.files import AGENT, request, span
from support.judged import ANSWER, QUESTION, ask, runs, scores
from support.receivers import Reply, eventually, free_port
from support.servers import jaeger
from support.traced import EVERYTHING

import runspan
from runspan import backends, evaluators
from runspan._read.loading import windows
from runspan._send.backends import fetching

NOW, DAY = int(time.time()), 86_400


def as_json(body):
    return Reply(body=json.dumps(body).encode(), headers={"Content-Type": "application/json"})


def parts(asked):
    address = urlsplit(asked.path)
    return address.path, dict(parse_qsl(address.query))


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(windows, "_LIMITS", (10, 40))


def test_jaeger_gives_every_run_with_its_latest_score(small_windows):
    zipkin = pytest.importorskip("opentelemetry.exporter.zipkin.json")
    with jaeger() as (intake, query):
        provider = TracerProvider(resource=Resource({"service.name": "shop"}))
        provider.add_span_processor(SimpleSpanProcessor(zipkin.ZipkinExporter(endpoint=intake)))
        source = backends.source("jaeger", endpoint=query, service_name="shop")
        assert runs(source) == []
        with runspan.Telemetry(provider, privacy=EVERYTHING) as tel:
            refs = [ask(tel, f"q{number}") for number in range(25)]
            for vote in (1, 0):
                tel.score("helpful", vote, target=refs[0])
        eventually(lambda: sum(map(len, runs(source))) == 50)
        found = runs(source)
    assert [(run.question, run.answer) for run in found] == [(f"q{n}", ANSWER) for n in range(25)]
    assert (scores(found[0]), found[0].usage.input) == ([("helpful", 0)], 100)


def tempo(starts, partial=()):
    """It has a trace that starts at each of these seconds, and gives any of them when cut."""

    def answer(asked):
        path, query = parts(asked)
        if path == "/api/search":
            start, end = int(query["start"]), int(query["end"])
            if end - start > 7 * DAY or query["q"] != '{resource.service.name="a \\"shop\\""}':
                return Reply(400)
            found = [number for number, at in enumerate(starts, 1) if start <= at <= end]
            random.Random(0).shuffle(found)
            return as_json(
                {"traces": [{"traceID": f"{n:x}"} for n in found[: int(query["limit"])]]}
            )
        number = int(path.removeprefix("/api/v2/traces/"), 16)
        times = dict.fromkeys(("startTimeUnixNano", "endTimeUnixNano"), starts[number - 1] * 10**9)
        top = span(1, None, str(number), AGENT) | times | {"traceId": f"{number:032x}"}
        return as_json({"trace": request(top), "status": "PARTIAL" if number in partial else None})

    return answer


def from_tempo(http, **filters):
    return runs(backends.source("tempo", endpoint=http.url, service_name='a "shop"'), **filters)


def test_tempo_gives_every_trace_of_full_windows_and_of_old_weeks(http, small_windows, caplog):
    starts = [NOW - 40 * DAY, *[NOW - 3 * DAY] * 15, *range(NOW - 30, NOW)]
    http.answer = tempo(starts)
    found = from_tempo(http, since="60d")
    assert [int(run.started.timestamp()) for run in found] == starts
    caplog.clear()
    assert (len(from_tempo(http, since="1d")), caplog.text) == (30, "")


def test_tempo_never_stops_short_in_silence(http, small_windows, caplog):
    http.answer = tempo([NOW - 9, *[NOW - 5] * 45], partial=[1])
    from_tempo(http, since="1h")
    assert "only a part of trace" in caplog.text and "some are missing" in caplog.text


def test_it_waits_as_long_as_it_is_asked_to(http, monkeypatch):
    waits = []
    monkeypatch.setattr(fetching, "sleep", waits.append)
    http.answer = tempo([NOW])
    http.replies.extend([Reply(429, headers={"Retry-After": "3"})] * 6)
    assert (len(from_tempo(http, since="1h")), waits) == (1, [3] * 6)


@pytest.mark.parametrize("name", ["phoenix", "mlflow", "langfuse", "jaeger", "tempo"])
@pytest.mark.parametrize("reply", [None, Reply(401), Reply(404), Reply(body=b"<html>")], ids=str)
def test_a_source_that_cannot_be_read_gives_its_address_and_exit_code_1(
    http, keys, monkeypatch, name, reply
):
    monkeypatch.setattr(fetching, "sleep", lambda seconds: None)
    http.answer, place = lambda asked: reply, f"127.0.0.1:{http.port if reply else free_port()}"
    done = command("report", "--from", name, "--endpoint", f"http://ann:hunter2@{place}")
    assert done.exit_code == 1
    assert place in done.stderr and "hunter2" not in done.stderr


@pytest.fixture
def keys(monkeypatch):
    for name in ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY"):
        monkeypatch.setenv(name, "dummy")


def iso(seconds):
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat()


def observation(trace, number, at, service="shop", **fields):
    attributes = {"runspan.scope": "chat" if number > 1 else "dispatch", "note": "long " * 60}
    return {
        "id": f"{trace:08x}{number:08x}",
        "traceId": f"{trace:032x}",
        "parentObservationId": f"{trace:08x}{1:08x}" if number > 1 else None,
        "type": "GENERATION" if number > 1 else "AGENT",
        "name": "step",
        "level": "DEFAULT",
        "startTime": iso(at),
        "endTime": iso(at + 1),
        "metadata": {"attributes": attributes, "resourceAttributes": {"service.name": service}},
        **fields,
    }


def langfuse(observations, held):
    """Its pages have two rows. It cuts metadata that it was not asked to expand."""

    def page(rows, query):
        at = int(query.get("cursor", 0))
        more = {"cursor": str(at + 2)} if rows[at + 2 :] else {}
        return as_json({"data": rows[at : at + 2], "meta": more})

    def answer(asked):
        path, query = parts(asked)
        if path == "/api/public/scores":
            score = json.loads(asked.body)
            held[:] = [
                s for s in held if (s["id"], s["timestamp"]) != (score["id"], score["timestamp"])
            ]
            if "sessionId" in score:
                assert "traceId" not in score
                subject = {"kind": "session", "id": score.pop("sessionId")}
            else:
                ids = {"id": score.pop("observationId"), "traceId": score.pop("traceId")}
                subject = {"kind": "observation", **ids}
            held.append(score | {"subject": subject})
            return as_json({})
        if path == "/api/public/v3/scores":
            wanted = (query.get("id") or query.get("sessionId") or query["traceId"]).split(",")
            return page([s for s in held if {s["id"], *s["subject"].values()} & set(wanted)], query)
        expanded = query["expandMetadata"].split(",")
        rows = [
            row
            | {
                "metadata": {
                    k: v if k in expanded else str(v)[:200] for k, v in row["metadata"].items()
                }
            }
            for row in observations
            if query["fromStartTime"] <= row["startTime"] < query["toStartTime"]
            if all(query.get(key, row.get(key)) == row.get(key) for key in ("traceId", "sessionId"))
        ]
        return page(rows, query)

    return answer


def test_langfuse_gives_whole_traces_of_one_service_and_replaces_an_old_score(http, keys):
    tokens, held = {"usageDetails": {"input": 100, "output": 10, "total": 110}}, []
    observations = [
        observation(1, 1, NOW - 60, input=QUESTION, output=ANSWER),
        observation(1, 2, NOW - 59, **tokens),
        observation(1, 3, NOW - 58, service="gateway", **tokens),
        observation(2, 1, NOW - 50, service="another shop"),
        observation(3, 1, NOW - 3 * DAY),  # It began too early, and so is no run of the last day.
        observation(3, 2, NOW - 40, **tokens),
    ]
    http.answer = langfuse(observations, held)
    source = backends.source("langfuse", endpoint=http.url, service_name="shop")
    (run,) = runs(source, since="1d")
    assert (run.question, run.answer, run.usage.input) == (QUESTION, ANSWER, 200)
    assert run.labels == {"note": "long " * 60}
    for vote in (1, 0):
        with runspan.connect("langfuse", endpoint=http.url) as tel:
            tel.score("helpful", vote, by="ann", target=run.ref)
    (score,) = runs(source, since="1d")[0].scores
    assert (score.value, score.by, score.span_id, len(held)) == (0, "ann", run.ref.span_id, 1)


def test_langfuse_gets_a_sessions_score_as_its_own_and_gives_the_session_whole(http, keys):
    def turns(session):
        return len(session)

    observations = [
        observation(trace, 1, NOW - age, sessionId=session)
        for trace, age, session in ((1, 9 * DAY, "a"), (2, 60, "a"), (3, 8 * DAY, "b"))
    ]
    http.answer = langfuse(observations, held := [])
    source = backends.source("langfuse", endpoint=http.url)
    for _ in range(2):
        with runspan.connect("langfuse", endpoint=http.url) as tel:
            evaluators.evaluate_runs(tel, evaluators.sessions(source, since="1d"), [turns])
    assert [(each["subject"], each["value"]) for each in held] == [
        ({"kind": "session", "id": "a"}, 2)
    ]
    assert [scores(each) for each in evaluators.sessions(source)] == [[("turns", 2)], []]
