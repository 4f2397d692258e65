import pytest

from runspan import events as e

CHECKS = "runspan.checks"


def test_point_event_has_its_fields_and_content_only_on_request(traced, cap):
    off = traced()
    for capture in (cap, off):
        with capture.telemetry.task("t"):
            capture.telemetry.note(e.Retry(attempt=2, delay_s=0.5, message="slow down"))
    plain = {"runspan.retry.attempt": 2, "runspan.retry.delay_s": 0.5}
    assert off.notes("task t", "runspan.retry") == [plain]
    assert cap.notes("task t", "runspan.retry") == [{**plain, "runspan.retry.message": "slow down"}]


def test_long_plain_values_are_cut_with_the_rest_counted(cap, tel):
    with tel.task("t"):
        tel.note(e.Phase("p" * 300))
        tel.note(e.Validation(issues=[e.Issue("a", "int", "str")] * 25))
    assert cap.notes("task t", "runspan.phase") == [
        {"runspan.phase.name": "p" * 256, "runspan.phase.name.omitted_chars": 44}
    ]
    (row,) = cap.notes("task t", "runspan.validation")
    assert len(row["runspan.validation.issues"]) == 20
    assert row["runspan.validation.issues.omitted_items"] == 5


def test_value_outside_a_vocabulary_is_reported_and_left_out(cap, tel):
    with tel.task("t"):
        tel.note(e.Budget(resource="gold", limit=3))
    assert cap.notes("task t", "runspan.budget") == [{"runspan.budget.limit": 3}]
    assert "tokens" in cap.reported()[0]


def test_warning_is_emitted_once_and_once_more_inside_an_attempt(cap, tel):
    with tel.workflow("w"):
        for _ in range(2):
            tel.note(e.Warning("slow", "a"))
        tel.note(e.Warning("slow", "b"))
        with tel.attempt():
            for _ in range(2):
                tel.note(e.Warning("slow", "a"))
    assert len(cap.notes("invoke_workflow w", "runspan.warning")) == 2
    assert len(cap.notes("attempt", "runspan.warning")) == 1
    assert cap.attributes("invoke_workflow w")["runspan.warning.repeats"] == 2


def test_firehose_events_reach_only_sinks_that_ask(cap, tel):
    firehose = []
    tel.attach(firehose.append, tier="firehose", kinds=["tool_output"])
    with tel.tool("t"):
        tel.note(e.ToolOutput("x" * 9000 + "\n", channel="stdout"))
    assert (cap.spans[0].events, cap.payloads("tool_output")) == ((), [])
    assert [len(envelope.event.payload.text.text) for envelope in firehose] == [8192, 809]


def test_500_findings_keep_32_rows_the_totals_and_the_decision(cap, tel):
    with tel.dispatch("a"):
        tel.tool("t", call_id="c").start().end()
        tel.note(e.Decision(stage="route", chosen="b", conditions=[e.Condition("x", ">")]))
        for index in range(500):
            tel.note(e.Finding("fact" if index % 5 else "noise", call_id="c"))
    agent = "invoke_agent a"
    assert len(cap.notes(agent, "runspan.finding")) == 32
    assert list(cap.notes(agent, "runspan.finding.overflow")[0].values()) == [32, 468]
    assert cap.attributes(agent)["runspan.finding.total.fact"] == 400
    assert cap.attributes(agent)["runspan.finding.total.noise"] == 100
    assert cap.notes(agent, "runspan.decision")[0]["runspan.decision.chosen"] == "b"


def test_ids_and_tools_that_the_model_made_up_do_not_leave(cap, tel):
    with tel.dispatch("a"), tel.tool("search"):
        tel.note(e.Finding("fact", call_id="made-up-id"))
        tel.note(e.Coverage(try_instead="made-up-tool"))
        tel.note(e.Coverage(try_instead="search"))
    assert "made-up" not in cap.everywhere()
    assert cap.payloads("finding")[0].unknown_id is True
    assert cap.notes("execute_tool search", "runspan.coverage") == [
        {"runspan.coverage.try_instead_unknown": True},
        {"runspan.coverage.try_instead": "search"},
    ]


def test_evidence_goes_on_the_turn(cap, tel):
    with tel.turn(), tel.chat("m"):
        tel.note(e.Evidence(action="flagged", unsupported_values=list(range(30))))
    (row,) = cap.notes("turn", "runspan.evidence")
    assert row["runspan.evidence.unsupported_values"] == str(list(range(20))).replace(" ", "")


@pytest.mark.parametrize(
    ("accounting", "rows", "exported"),
    [
        ("actionable", [e.Check("ok", checked=3)], None),
        ("actionable", [e.Check("ok", checked=3), e.Check("bad", checked=1, findings=1)], ["bad"]),
        ("actionable", [e.Check("idle", synthetic=2)], ["idle"]),
        ("all", [e.Check("ok", checked=3), e.Check("ok", checked=1)], ["ok"]),
    ],
)
def test_checks_span_lists_the_checkers_worth_a_look(traced, accounting, rows, exported):
    cap = traced(check_accounting=accounting)
    with cap.telemetry.dispatch("a") as agent, cap.telemetry.chat("m"):
        for row in rows:
            agent.note(row)
    if exported is None:
        assert cap.named(CHECKS) == []
    else:
        assert [row["runspan.check.name"] for row in cap.notes(CHECKS, "runspan.check")] == exported
        assert cap.span(CHECKS).parent.span_id == cap.span("invoke_agent a").context.span_id


def test_explainability_off_drops_rows_but_not_scores(traced):
    cap = traced(explainability=False)
    with cap.telemetry.dispatch("a"):
        cap.telemetry.note(e.Decision(chosen="b"))
        cap.telemetry.score("n", 1)
    assert [event.name for event in cap.spans[0].events] == ["gen_ai.evaluation.result"]


def test_events_beyond_a_spans_room_are_counted(cap, tel):
    with tel.task("t"):
        for _ in range(200):
            tel.note(e.Phase("p"))
        tel.note(e.Stopped("deadline"))
    span = cap.span("task t")
    assert len(span.events) + span.attributes["runspan.events.omitted"] == 201
    assert (span.dropped_events, span.events[-1].name) == (0, "runspan.stopped")
