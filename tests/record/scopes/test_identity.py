import base64
import hashlib

import pytest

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


@pytest.mark.parametrize("role", ["principal", "tenant"])
@pytest.mark.parametrize(
    ("privacy", "template"),
    [
        (Privacy(), "sk-proj-" + "Zq7Xk2Vw9Jm4" * 3 + "{}"),
        (Privacy(pii=True), "Zq7{}@example.com"),
        (Privacy(redactor=lambda text: text.replace("Zq7", "")), "Zq7 {}"),
        (Privacy(), "Zq7" * 100 + "{}"),
    ],
    ids=["a key", "an address", "a name", "too long"],
)
def test_id_that_may_not_leave_is_hashed_and_two_users_stay_two(traced, role, privacy, template):
    cap = traced(privacy=privacy)
    for user in "aab":
        cap.telemetry.dispatch("a", **{role: template.format(user)}).start().end()
    first, again, other = (span.attributes[f"runspan.{role}.id"] for span in cap.spans)
    assert first == again != other
    assert "Zq7" not in cap.everywhere()


def test_redactor_gets_keys_labels_and_attributes(traced):
    cap = traced(privacy=Privacy(tool_content=True, redactor=lambda text: text.replace("Ann", "X")))
    options = {"labels": {"customer": "Ann"}, "attributes": {"Ann": ["Ann"]}, "input": {"Ann": 1}}
    cap.telemetry.tool("t", **options).start().end(output={"Ann": 1, "X": 2})
    assert "Ann" not in cap.everywhere()
    assert cap.json("execute_tool t", "gen_ai.tool.call.result") == {"X": 1, "X (2)": 2}
