import base64
import hashlib

from runspan import Privacy

SESSION = "gen_ai.conversation.id"
HASHED = hashlib.sha256("séance-7".encode()).hexdigest()


def run(tel, **who):
    with tel.workflow("w", **who) as root, tel.task("t"), tel.dispatch("a"):
        tel.chat("m").start().end()
        tel.tool("x").start().end()
    return root.ref


def having(cap, key):
    return {
        s.attributes["runspan.scope"]: s.attributes[key] for s in cap.spans if key in s.attributes
    }


def test_session_is_hashed_and_identity_is_on_roots_and_agents(cap, tel):
    run(tel, session="séance-7", principal="ann", tenant="acme")
    assert having(cap, SESSION) == dict.fromkeys(["workflow", "dispatch", "chat", "tool"], HASHED)
    assert having(cap, "runspan.principal.id") == {"workflow": "ann", "dispatch": "ann"}
    assert {(e.session, e.principal, e.tenant) for e in cap.envelopes} == {(HASHED, "ann", "acme")}
    assert "séance" not in cap.everywhere()


def test_raw_session_leaves_on_request_but_never_in_a_token(traced):
    cap = traced(privacy=Privacy(conversation_id="raw"))
    token = str(run(cap.telemetry, session="séance-7"))
    assert set(having(cap, SESSION).values()) == {"séance-7"}
    assert b"ance-7" not in base64.urlsafe_b64decode(token.split(".")[1] + "==")


def test_nothing_is_invented_for_an_anonymous_run(cap, tel):
    run(tel)
    assert having(cap, SESSION) == having(cap, "runspan.principal.id") == {}


def test_agentcore_puts_the_session_on_every_span_and_reports_a_run_with_none(traced):
    cap = traced(profile="agentcore")
    cap.telemetry.score("n", 1, target=str(run(cap.telemetry, session="séance-7")))
    assert [span.attributes["session.id"] for span in cap.spans] == [HASHED] * 6
    run(cap.telemetry)
    assert len(cap.reported()) == 1
