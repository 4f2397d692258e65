import pytest
from support.traced import EVERYTHING

from runspan import Ref, Telemetry

EVENT, LATE = "gen_ai.evaluation.result", "runspan.evaluation"


@pytest.fixture
def run(tel):
    with tel.dispatch("a", session="s") as agent, tel.turn():
        tel.tool("t", call_id="c1").start().end()
    return agent


@pytest.mark.parametrize(
    "score", [("", 1), (None, 1), ("n", None), ("n", float("nan")), ("n", "high")]
)
def test_invalid_score_is_reported_and_not_exported(cap, tel, score):
    with tel.dispatch("a"):
        tel.score(*score)
    assert cap.reported()
    assert (cap.tree(), cap.spans[0].events) == ("invoke_agent a", ())


@pytest.mark.parametrize("target", [{}, {"run_id": "never-seen"}])
def test_score_of_an_unknown_run_gets_its_own_trace(cap, tel, target):
    with cap.provider.get_tracer("web").start_as_current_span("GET /"):
        tel.score("n", 1, **target)
    assert cap.span(LATE).parent is None
    assert cap.attributes(LATE)["runspan.eval.unparented"] == "run_unknown"
    assert len(cap.reported()) == 1


def test_score_of_an_unsampled_run_reaches_only_exempt_sinks(traced):
    cap, exempt = traced(sample_rate=0), []
    cap.telemetry.attach(exempt.append, sample_rate=1, kinds=["score"])
    with cap.telemetry.dispatch("a") as agent:
        pass
    cap.telemetry.score("n", 1, target=str(agent.ref))
    assert (cap.spans, cap.envelopes, len(exempt)) == ([], [], 1)
    assert (len(cap.reported()), cap.telemetry.stats().unsampled_scores) == (1, 1)


@pytest.mark.parametrize("session", [None, "someone else's"])
def test_bare_run_id_shows_no_ownership(cap, tel, run, session):
    tel.score("n", 1, run_id=run.ref.run_id, session=session)
    assert cap.span(LATE).parent is None
    assert cap.attributes(LATE)["runspan.eval.unparented"] == "owner_unverified"
    assert len(cap.reported()) == 1


def test_score_of_an_open_span_is_an_event_on_it(cap, tel):
    with tel.dispatch("a") as agent, tel.tool("t"):
        tel.score("n", 0.5, label="ok", explanation="why", threshold=0.4, evaluator="llm")
        tel.score("named", label="good", target=str(agent.ref))
    assert cap.tree() == "invoke_agent a\n  execute_tool t"
    assert cap.notes("execute_tool t", EVENT)[0].items() >= {
        ("gen_ai.evaluation.name", "n"),
        ("gen_ai.evaluation.score.value", 0.5),
        ("gen_ai.evaluation.score.label", "ok"),
        ("gen_ai.evaluation.explanation", "why"),
        ("runspan.eval.threshold", 0.4),
        ("runspan.eval.evaluator", "llm"),
        ("runspan.eval.target", "tool"),
    }
    assert cap.notes("invoke_agent a", EVENT)[0]["gen_ai.evaluation.name"] == "named"


@pytest.mark.parametrize("carry", [lambda s: s, lambda s: s.ref, lambda s: str(s.ref)])
def test_late_score_is_a_child_of_the_judged_span(cap, run, carry):
    Telemetry(cap.provider, privacy=EVERYTHING).score("n", 1, target=carry(run))
    late, agent = cap.span(LATE), cap.span("invoke_agent a")
    assert (late.context.trace_id, late.parent.span_id) == (
        agent.context.trace_id,
        agent.context.span_id,
    )
    assert cap.notes(LATE, EVENT)[0]["runspan.eval.target"] == "dispatch"


@pytest.mark.parametrize(
    ("narrowed", "judged"),
    [
        ({}, "invoke_agent a"),
        ({"call_id": "c1"}, "execute_tool t"),
        ({"turn": 1}, "turn"),
        ({"call_id": "no such call"}, "invoke_agent a"),
        ({"turn": 9}, "invoke_agent a"),
    ],
)
def test_session_shows_ownership_and_a_call_or_turn_narrows(cap, tel, run, narrowed, judged):
    tel.score("n", 1, run_id=run.ref.run_id, session="s", **narrowed)
    assert cap.span(LATE).parent.span_id == cap.span(judged).context.span_id


def test_unknown_call_is_never_an_event_on_a_sibling(cap, tel):
    with tel.dispatch("a"), tel.tool("t", call_id="c1"):
        tel.score("n", 1, call_id="c2")
    assert cap.tree() == f"invoke_agent a\n  execute_tool t\n  {LATE}"
    assert cap.notes("execute_tool t", EVENT) == cap.notes("invoke_agent a", EVENT) == []


def test_only_the_last_1024_runs_are_known_by_id(cap, tel, run):
    for _ in range(1024):
        tel.task("t").start().end()
    tel.score("n", 1, run_id=run.ref.run_id, session="s")
    assert cap.attributes(LATE)["runspan.eval.unparented"] == "run_unknown"
    assert cap.reported()


def test_no_score_is_lost_on_a_span_with_many(cap, tel):
    with tel.dispatch("a"):
        for index in range(300):
            tel.score("n", index)
    assert sum(event.name == EVENT for span in cap.spans for event in span.events) == 300


@pytest.mark.parametrize("signer", [None, "another key, just as long"])
def test_token_that_fails_the_check_shows_no_ownership(traced, signer):
    with traced(ref_key=signer).telemetry.dispatch("a") as agent:
        pass
    cap = traced(ref_key="a key of sufficient length")
    cap.telemetry.score("n", 1, target=str(agent.ref))
    assert cap.attributes(LATE)["runspan.eval.unparented"] == "owner_unverified"
    assert cap.reported()


def test_only_a_signed_token_that_asks_carries_identity(traced):
    cap = traced(ref_key="a key of sufficient length")
    tel = cap.telemetry
    with tel.dispatch("a", session="s", principal="ann", tenant="acme") as agent:
        pass
    tel.dispatch("plain", parent=str(agent.ref)).start().end()
    tel.dispatch("full", parent=agent.ref.token(identity=True)).start().end()
    assert "runspan.principal.id" not in cap.attributes("invoke_agent plain")
    assert cap.attributes("invoke_agent full")["runspan.tenant.id"] == "acme"


def test_token_is_url_safe_and_parses_back(run):
    token = str(run.ref)
    assert token.replace(".", "").replace("-", "").replace("_", "").isalnum()
    parsed = Ref.parse(token)
    assert (parsed.trace_id, parsed.span_id, parsed.run_id) == (
        run.ref.trace_id,
        run.ref.span_id,
        run.ref.run_id,
    )


@pytest.mark.parametrize(
    ("token", "cause"),
    [("rs1." + "A" * 5000, "4,?096"), ("rs9.AAAA", "version rs9"), ("hello", "token")],
)
def test_bad_token_is_refused_with_its_cause(token, cause):
    with pytest.raises(ValueError, match=cause):
        Ref.parse(token)
