"""What a user sees in a real Phoenix and a real MLflow after `runspan.connect`."""

import base64
import contextlib
import json
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
import requests
from support.backend_servers import started

import runspan
from runspan import Privacy, Usage

genai_prices = pytest.importorskip("genai_prices")
pytestmark = pytest.mark.timeout(400)
MODEL = "claude-sonnet-4-5"
USAGES = [
    Usage(input=9_000, output=120, cache_write=8_000),
    Usage(input=9_600, output=60, cache_read=8_000, cache_write=1_000),
]
SYSTEM = "You answer for the Larkspur shop."
QUESTION = "Où est ma commande QX-1187?"
ANSWER = "It left Rotterdam on Monday."
POLICY = "Returns are free for thirty days."
ORDER = {"order": "QX-1187"}
SHIPPED = "shipped from Rotterdam"
STOCK = "four more are on the shelf"
REFUSAL = "the ledger is frozen"
REASON = "The port occurs in the lookup's result."
CONTENT = [
    "Larkspur", "commande", "QX-1187", "Rotterdam", "shelf", "thirty days", "frozen", "port occurs",
]  # fmt: skip
LATE_SCORES = """
import sys, runspan
backend, url, service, agent, tool = sys.argv[1:]
tel = runspan.connect(backend, endpoint=url, service_name=service)
tel.score("helpful", label="yes", evaluator="human", target=agent)
tel.score("right tool", 0.0, evaluator="function", target=tool)
tel.close()
"""


def message(role, *parts):
    return {"role": role, "parts": list(parts)}


def support_run(tel, session):
    """Two model calls around three parallel tools, one of which fails. Returns refs by name."""
    calls = {"call_1": "lookup", "call_2": "refund", "call_3": "stock"}
    asked = message("user", {"type": "text", "content": QUESTION})
    calling = message(
        "assistant",
        *({"type": "tool_call", "id": i, "name": n, "arguments": ORDER} for i, n in calls.items()),
    )
    results = message(
        "tool",
        {"type": "tool_call_response", "id": "call_1", "response": SHIPPED},
        {"type": "tool_call_response", "id": "call_2", "response": "no refund was made"},
        {"type": "tool_call_response", "id": "call_3", "response": STOCK},
    )
    who = {"session": session, "principal": "user-7", "labels": {"team": "returns"}}
    with tel.workflow("support", input=QUESTION, **who) as root:
        tel.score("in scope", 1.0, evaluator="heuristic")
        time.sleep(1)  # The score is ready well before the server has any span of the run.
        with tel.task("gather"):
            tel.operation("index.open").start().end()
            embeddings = tel.embeddings("text-embedding-3-small", provider="openai").start()
            embeddings.end()
            retrieval = tel.retrieval("policies", input=QUESTION).start()
            retrieval.end(output=[{"id": "p-1", "score": 0.8, "content": POLICY}])
        with tel.task("answer"), tel.attempt(), tel.dispatch("helper", input=QUESTION) as agent:
            with tel.turn():
                with tel.chat(MODEL, provider="anthropic", system=SYSTEM, input=[asked]) as first:
                    first.record(output=[calling], usage=USAGES[0], finish_reason="tool_call")
                with tel.tool("lookup", call_id="call_1", input=ORDER) as lookup:
                    lookup.record(output=SHIPPED)
                with (
                    contextlib.suppress(PermissionError),
                    tel.tool("refund", call_id="call_2", input=ORDER) as refund,
                ):
                    raise PermissionError(REFUSAL)
                tel.tool("stock", call_id="call_3", input=ORDER).start().end(output=STOCK)
            history = [asked, calling, results]
            with (
                tel.turn(),
                tel.chat(MODEL, provider="anthropic", system=SYSTEM, input=history) as last,
            ):
                # No finish reason, as with most calls that are traced by hand.
                last.record(output=ANSWER, usage=USAGES[1], response_id="msg_2")
            agent.record(output=ANSWER)
            tel.score("grounded", 0.9, evaluator="llm", explanation=REASON)
        root.record(output=ANSWER)
    scopes = {
        "root": root, "embeddings": embeddings, "retrieval": retrieval, "agent": agent,
        "first": first, "lookup": lookup, "refund": refund, "last": last,
    }  # fmt: skip
    return {name: scope.ref for name, scope in scopes.items()}


SPANS_IN_A_RUN = 15
LIVE_SCORES = 2


def list_price(usage):
    tokens = genai_prices.Usage(
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        cache_write_1h_tokens=getattr(usage, "cache_write_1h", None),
    )
    return float(genai_prices.calc_price(tokens, MODEL, provider_id="anthropic").total_price)


def text(value):
    return json.dumps(value, ensure_ascii=False)


def parsed(value):
    """JSON text as its value. Any other text is its own value."""
    try:
        return json.loads(value)
    except (TypeError, ValueError):
        return value


PHOENIX_QUERY = """
query ($id: String!) {
  trace: getTraceByOtelId(traceId: $id) {
    latencyMs userId project { name } session { sessionId }
    rootSpan { latencyMs metadata attributes input { value } output { value } }
    costSummary { total { cost } prompt { tokens } completion { tokens } }
    costDetailSummaryEntries { tokenType value { tokens } }
    spans(first: 100) { edges { node {
      spanId name spanKind statusCode statusMessage attributes input { value } output { value }
      events { name message attributes }
      spanAnnotations { name score label explanation annotatorKind }
    } } }
  }
}
"""


def read_phoenix(url, trace_id):
    query = {"query": PHOENIX_QUERY, "variables": {"id": trace_id}}
    reply = requests.post(f"{url}/graphql", json=query, timeout=60).json()
    assert not reply.get("errors"), reply["errors"]
    trace = reply["data"]["trace"]
    if not (trace and trace["rootSpan"]):
        return None
    spans, scores = {}, []
    for edge in trace["spans"]["edges"]:
        node = edge["node"]
        llm = json.loads(node["attributes"]).get("llm", {})
        spans[node["spanId"]] = SimpleNamespace(
            name=node["name"],
            type=node["spanKind"].upper(),
            input=(node["input"] or {}).get("value"),
            output=(node["output"] or {}).get("value"),
            prompt=text(llm.get("input_messages")),
            reply=text(llm.get("output_messages")),
            failed=node["statusCode"] == "ERROR",
            status=node["statusMessage"],
        )
        for given in node["spanAnnotations"]:
            value = given["label"] if given["score"] is None else given["score"]
            judge = given["annotatorKind"]
            scores.append((given["name"], node["spanId"], value, judge, given["explanation"]))
    root, cost = trace["rootSpan"], trace["costSummary"]
    parts = {e["tokenType"]: e["value"]["tokens"] for e in trace["costDetailSummaryEntries"]}
    return SimpleNamespace(
        service=trace["project"]["name"],
        input=(root["input"] or {}).get("value"),
        output=(root["output"] or {}).get("value"),
        session=(trace["session"] or {}).get("sessionId"),
        user=trace["userId"],
        tags=parsed(root["metadata"]) or {},
        tokens=(cost["prompt"]["tokens"], cost["completion"]["tokens"]),
        cache=(parts.get("cache_read"), parts.get("cache_write")),
        cost=cost["total"]["cost"],
        overhang_s=(trace["latencyMs"] - root["latencyMs"]) / 1e3,
        spans=spans,
        scores=scores,
        everything=text(trace),
    )


def any_value(value):
    """An OTLP `AnyValue`, as MLflow's JSON spells it. A null is empty or missing."""
    kind, held = next(iter((value or {}).items()), (None, None))
    if kind == "array_value":
        return [any_value(item) for item in held.get("values", ())]
    if kind == "kvlist_value":
        return {pair["key"]: any_value(pair.get("value")) for pair in held.get("values", ())}
    return held


def read_mlflow(url, trace_id):
    which = {"trace_id": f"tr-{trace_id}", "allow_partial": "true"}
    reply = requests.get(f"{url}/api/3.0/mlflow/traces/get", params=which, timeout=60)
    if reply.status_code == 404:
        return None
    reply.raise_for_status()
    trace = reply.json()["trace"]
    info, spans, root_s = trace["trace_info"], {}, None
    for span in trace.get("spans", ()):
        found = {pair["key"]: any_value(pair.get("value")) for pair in span["attributes"]}
        inputs, outputs = found.get("mlflow.spanInputs"), found.get("mlflow.spanOutputs")
        status = span.get("status", {})
        spans[base64.b64decode(span["span_id"]).hex()] = SimpleNamespace(
            name=span["name"],
            type=found.get("mlflow.spanType") or "UNKNOWN",
            input=inputs,
            output=outputs,
            prompt=text(inputs),
            reply=text(outputs),
            failed=status.get("code") == "STATUS_CODE_ERROR",
            status=status.get("message", ""),
        )
        if not span.get("parent_span_id"):
            root_s = (int(span["end_time_unix_nano"]) - int(span["start_time_unix_nano"])) / 1e9
    if root_s is None:
        return None
    scores = [
        (
            given["assessment_name"],
            given.get("span_id"),
            given["feedback"]["value"],
            given["source"]["source_type"].removesuffix("_JUDGE"),
            given.get("rationale"),
        )
        for given in info.get("assessments", ())
    ]
    where = info["trace_location"]["mlflow_experiment"]
    experiment = requests.get(f"{url}/api/2.0/mlflow/experiments/get", params=where, timeout=60)
    metadata = info.get("trace_metadata", {})
    tokens = json.loads(metadata.get("mlflow.trace.tokenUsage", "{}"))
    return SimpleNamespace(
        service=experiment.json()["experiment"]["name"],
        input=info.get("request_preview"),
        output=info.get("response_preview"),
        session=metadata.get("mlflow.trace.session"),
        user=metadata.get("mlflow.trace.user"),
        tags=info.get("tags", {}),
        tokens=(tokens.get("input_tokens"), tokens.get("output_tokens")),
        cache=(tokens.get("cache_read_input_tokens"), tokens.get("cache_creation_input_tokens")),
        cost=json.loads(metadata.get("mlflow.trace.cost", "{}")).get("total_cost"),
        overhang_s=float(info["execution_duration"].removesuffix("s")) - root_s,
        spans=spans,
        scores=scores,
        everything=text(trace),
    )


class Seen:
    """The cases for both servers. A score is (name, span id, value, kind of judge, explanation)."""

    @pytest.fixture(scope="class")
    @classmethod
    def url(cls, tmp_path_factory):
        with started(cls.backend, tmp_path_factory.mktemp(cls.backend)) as server:
            yield server.url

    @classmethod
    def settled(cls, url, ref, spans, scores):
        """The trace once it has that much, or as it is when the server has had time enough."""
        deadline = time.monotonic() + cls.patience_s
        while True:
            trace = cls.read(url, ref.trace_id)
            whole = trace and len(trace.spans) >= spans and len(trace.scores) >= scores
            if whole or time.monotonic() > deadline:
                assert trace, "the run did not arrive"
                return trace
            time.sleep(0.3)

    @classmethod
    def send(cls, url, service, session, **options):
        tel = runspan.connect(cls.backend, endpoint=url, service_name=service, **options)
        refs = support_run(tel, session)
        closed = tel.close()
        trace = cls.settled(url, refs["root"], SPANS_IN_A_RUN, LIVE_SCORES)
        trace.refs, trace.closed = refs, closed
        trace.ids = {name: ref.span_id for name, ref in refs.items()}
        trace.at = {name: trace.spans[span_id] for name, span_id in trace.ids.items()}
        return trace

    @pytest.fixture(scope="class")
    @classmethod
    def run(cls, url):
        privacy = Privacy(content=True, tool_content=True, conversation_id="raw")
        return cls.send(url, "shop", "chat-42", privacy=privacy)

    @pytest.fixture(scope="class")
    @classmethod
    def later(cls, url, run):
        """The same trace, after another process has scored it."""
        time.sleep(1)
        targets = str(run.refs["agent"]), str(run.refs["lookup"])
        command = [sys.executable, "-c", LATE_SCORES, cls.backend, url, "shop", *targets]
        subprocess.run(command, check=True, timeout=120)
        return cls.settled(url, run.refs["root"], SPANS_IN_A_RUN, len(run.scores) + 2)

    def test_the_run_is_filed_under_the_service_name(self, run):
        assert (run.service, run.closed.ok) == ("shop", True)

    def test_every_span_has_a_type(self, run):
        assert [span.name for span in run.spans.values() if span.type == "UNKNOWN"] == []
        types = {name: span.type.replace("CHAT_MODEL", "LLM") for name, span in run.at.items()}
        assert types.pop("root") in ("CHAIN", "WORKFLOW")
        assert types == {
            "embeddings": "EMBEDDING", "retrieval": "RETRIEVER", "agent": "AGENT",
            "first": "LLM", "lookup": "TOOL", "refund": "TOOL", "last": "LLM",
        }  # fmt: skip

    def test_the_list_of_traces_shows_the_question_and_the_answer_as_text(self, run):
        assert (parsed(run.input), parsed(run.output)) == (QUESTION, ANSWER)

    def test_an_answer_with_no_finish_reason_is_shown(self, run):
        assert QUESTION in run.at["last"].prompt
        assert ANSWER in run.at["last"].reply
        assert ANSWER in text(run.at["last"].output)

    def test_a_prompt_shows_the_instructions_and_the_result_of_each_parallel_tool(self, run):
        assert "lookup" in run.at["first"].reply and "refund" in run.at["first"].reply
        prompt = run.at["last"].prompt  # The gate withholds the result of the tool that failed.
        assert [said for said in (SYSTEM, SHIPPED, STOCK) if said not in prompt] == []

    def test_a_tool_shows_its_arguments(self, run):
        assert parsed(run.at["lookup"].input) == ORDER

    def test_a_tool_shows_a_result_that_is_plain_text(self, run):
        assert parsed(run.at["lookup"].output) == SHIPPED

    def test_tokens_are_counted_once_with_their_cache_parts(self, run):
        assert (run.tokens, run.cache) == ((18_600, 180), (8_000, 9_000))

    def test_the_cost_is_the_list_price(self, run):
        assert run.cost == pytest.approx(sum(map(list_price, USAGES)), rel=0.01)

    def test_the_run_is_in_its_session(self, run):
        assert run.session == "chat-42"

    def test_the_run_names_its_user(self, run):
        assert run.user == "user-7"

    def test_labels_are_tags_or_metadata_of_the_trace(self, run):
        assert run.tags.get("team") == "returns"

    def test_the_failed_tool_is_the_one_error(self, run):
        assert [i for i, span in run.spans.items() if span.failed] == [run.ids["refund"]]
        assert REFUSAL in run.at["refund"].status

    def test_live_scores_land_once_on_their_spans(self, run):
        assert sorted(run.scores) == [
            ("grounded", run.ids["agent"], pytest.approx(0.9), "LLM", REASON),
            ("in scope", run.ids["root"], 1.0, "CODE", None),
        ]

    def test_late_scores_from_another_process_land_once_on_their_spans(self, run, later):
        assert sorted(score for score in later.scores if score not in run.scores) == [
            ("helpful", run.ids["agent"], "yes", "HUMAN", None),
            ("right tool", run.ids["lookup"], 0.0, "CODE", None),
        ]

    def test_a_late_score_does_not_make_the_run_look_slower(self, later):
        assert later.overhang_s < 0.1

    def test_with_the_default_privacy_no_content_arrives_and_the_figures_do(self, url):
        quiet = self.send(url, "quiet shop", "chat-43")
        assert [said for said in (*CONTENT, "chat-43") if said in quiet.everything] == []
        assert quiet.session and quiet.tokens == (18_600, 180)

    def test_with_tool_content_off_no_tool_value_arrives(self, url):
        privacy = Privacy(content=True, tool_content=False)
        seen = self.send(url, "shop", "chat-44", privacy=privacy).everything
        assert ANSWER in seen
        assert [said for said in (SHIPPED, STOCK, "no refund was made") if said in seen] == []
        assert seen.count("QX-1187") == seen.count("commande QX-1187")


class TestPhoenix(Seen):
    backend, read = "phoenix", staticmethod(read_phoenix)
    patience_s = 25  # It tries again every 10 s to file a score that came before its span.


class TestMlflow(Seen):
    backend, read = "mlflow", staticmethod(read_mlflow)
    patience_s = 5  # It has stored a request by the time it answers.

    # Phoenix has no such case: it takes no cost from a span, and has no price for 1-hour writes.
    def test_reported_costs_and_one_hour_writes_reach_the_total(self, url):
        hour = Usage(input=9_000, output=10, cache_write=8_000, cache_write_1h=6_000)
        tel = runspan.connect("mlflow", endpoint=url, service_name="shop")
        with tel.dispatch("helper") as agent:
            for usage in (hour, Usage(input=100, output=10, cost=0.25)):
                tel.chat(MODEL, provider="anthropic").start().end(usage=usage)
        tel.close()
        total = self.settled(url, agent.ref, spans=3, scores=0).cost
        assert total == pytest.approx(list_price(hour) + 0.25, rel=0.01)
