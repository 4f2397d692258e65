"""`connect` and the posting of scores, on a stand-in that keeps the rules of Langfuse's API."""

import base64
import json

import jsonschema
import pytest
from support.receivers import HttpServer, Reply, values
from support.scripted import ANSWER, QUESTION, support_run
from support.traced import EVERYTHING

import runspan
from runspan import Usage

KEYS = {"LANGFUSE_PUBLIC_KEY": "pk-lf-canary", "LANGFUSE_SECRET_KEY": "sk-lf-canary"}
TEXT = {"type": "string"}
SCORE = {
    "type": "object",
    "required": ["name", "value", "traceId"],
    "additionalProperties": False,
    "properties": {
        **dict.fromkeys(["id", "timestamp", "traceId", "observationId", "name", "comment"], TEXT),
        "environment": {"pattern": "^(?!langfuse)[a-z0-9_-]+$"},
        "metadata": {"type": "object"},
        "dataType": {"enum": ["NUMERIC", "CATEGORICAL"]},
        "value": True,
    },
    "if": {"properties": {"dataType": {"const": "NUMERIC"}}},
    "then": {"properties": {"value": {"type": "number"}}},
    "else": {"properties": {"value": TEXT}},
}


def refusal(status, message):
    body = json.dumps({"message": message}).encode()
    return Reply(status, body, {"Content-Type": "application/json"})


class Langfuse(HttpServer):
    def __init__(self):
        self.scores, self.score_replies, self.takes_lists = {}, [], True
        super().__init__(self._answer)

    def _answer(self, request):
        given = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic "))
        if given.decode() != ":".join(KEYS.values()):
            return refusal(401, f"Invalid credentials: {given.decode()}")
        if request.path == "/api/public/otel/v1/traces":
            is_current = request.headers.get("x-langfuse-ingestion-version") == "4"
            return Reply() if is_current else Reply(202)
        if request.path != "/api/public/scores":
            return Reply(404)
        body = json.loads(request.body)
        scores = body if self.takes_lists and type(body) is list else [body]
        if not all(map(jsonschema.Draft202012Validator(SCORE).is_valid, scores)):
            return refusal(400, "Invalid request data")
        self.scores |= {(score["id"], score["timestamp"]): score for score in scores}
        return self.score_replies.pop() if self.score_replies else Reply(body=b"{}")


@pytest.fixture
def langfuse(monkeypatch):
    server = Langfuse()
    for name, value in (KEYS | {"LANGFUSE_BASE_URL": server.url}).items():
        monkeypatch.setenv(name, value)
    yield server
    server.stop()


def by_name(server):
    return {span.name: values(span) for span in server.spans}


@pytest.mark.parametrize("privacy", [EVERYTHING, runspan.Privacy()], ids=["on", "off"])
def test_run_has_types_and_users_and_its_question_only_on_request(langfuse, privacy):
    with runspan.connect("langfuse", privacy=privacy) as tel:
        support_run(tel)
    spans = by_name(langfuse)
    types = {name: span["langfuse.observation.type"] for name, span in spans.items()}
    assert (types["chat m"], types["execute_tool lookup"]) == ("generation", "tool")
    assert (types["invoke_agent helper"], types["turn"]) == ("agent", "chain")
    assert {span["user.id"] for span in spans.values()} == {"u-17"}
    root = spans["invoke_workflow support"]
    shown = root.get("langfuse.observation.input"), root.get("langfuse.observation.output")
    assert shown == ((QUESTION, ANSWER) if privacy.content else (None, None))
    assert (b"A-1" in b"".join(sent.body for sent in langfuse.seen)) == bool(privacy.content)


def test_token_details_add_up_to_what_was_billed(langfuse):
    with runspan.connect("langfuse") as tel:
        tel.chat("m").start().end(usage=Usage(100, 10, cache_read=60, cache_write=30, reasoning=4))
    details = json.loads(by_name(langfuse)["chat m"]["langfuse.observation.usage_details"])
    assert (details["input"], details["output"], sum(details.values())) == (10, 6, 110)


def test_run_under_a_web_frameworks_span_still_heads_the_trace(langfuse):
    with runspan.connect("langfuse", privacy=EVERYTHING) as tel:
        web = tel.tracer_provider.get_tracer("web")
        with web.start_as_current_span("POST /chat"):
            support_run(tel)
    assert by_name(langfuse)["POST /chat"]["langfuse.observation.output"] == ANSWER


def test_score_whose_reply_was_lost_is_filed_once(langfuse):
    langfuse.score_replies = [Reply(503), Reply(429)]
    tel = runspan.connect("langfuse")
    agent = support_run(tel)
    tel.score("helpful", label="yes", target=str(agent.ref))
    assert tel.close(30).ok
    (score,) = langfuse.scores.values()
    assert (score["observationId"], score["value"]) == (agent.ref.span_id, "yes")
    assert [sent.path for sent in langfuse.seen].count("/api/public/scores") == 3


@pytest.mark.parametrize(("takes_lists", "requests"), [(True, 1), (False, 6)])
def test_scores_go_as_a_list_unless_the_server_refuses_one(langfuse, takes_lists, requests):
    langfuse.takes_lists = takes_lists
    tel = runspan.connect("langfuse")
    agent = support_run(tel)
    for number in range(5):
        tel.score(f"check {number}", 1.0, target=agent)
    assert (tel.close().ok, len(langfuse.scores)) == (True, 5)
    assert [sent.path for sent in langfuse.seen].count("/api/public/scores") == requests


def test_wrong_key_is_reported_with_the_servers_reason_and_never_quoted(langfuse, monkeypatch):
    monkeypatch.setenv("LANGFUSE_SECRET_KEY", "sk-lf-mistyped")
    faults = []
    tel = runspan.connect("langfuse", on_error=faults.append)
    tel.score("helpful", 1.0, target=support_run(tel))
    stats = tel.close()
    assert not stats.ok
    assert stats.sinks["langfuse scores"].dropped == 1
    assert any("helpful" in str(fault) and "Invalid credentials" in str(fault) for fault in faults)
    assert "sk-lf-mistyped" not in f"{faults}{stats}{tel!r}"


def test_server_that_is_down_breaks_nothing_and_close_says_so(langfuse):
    langfuse.stop()
    faults = []
    tel = runspan.connect("langfuse", on_error=faults.append)
    tel.score("helpful", 1.0, target=support_run(tel))
    assert not tel.close(1).ok
    assert any("did not reach" in str(fault) for fault in faults)


def test_mistakes_raise_at_set_up_and_say_what_to_do():
    with pytest.raises(ValueError, match="set LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY"):
        runspan.connect("langfuse", endpoint="http://127.0.0.1:1")
    with pytest.raises(ValueError, match="'phoenix', 'mlflow', 'langfuse'"):
        runspan.connect("pheonix")
