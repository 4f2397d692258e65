"""A later score replaces an earlier one with the same span, name and giver."""

from support.judged import QUESTION, ask, data, runs, scores, to_file

import runspan
from runspan import Privacy

SCORE = "gen_ai.evaluation.result"


def test_a_changed_vote_is_one_vote_in_every_reader(tmp_path):
    sinks = [runspan.sinks.FileSink(tmp_path / "trace.jsonl")]
    with to_file(tmp_path / "spans.json", sinks=sinks) as tel:
        with tel.dispatch("helper") as agent:
            tel.score("helpful", 1)
        for vote in (1, 0.25):
            tel.score("helpful", vote, target=str(agent.ref))
    for path in (tmp_path / "spans.json", tmp_path / "trace.jsonl"):
        _, report = data("report", path)
        assert report["total"]["scores"] == {"helpful": {"count": 1, "mean": 0.25}}
        assert scores(runs(path)[0]) == [("helpful", 0.25)]


def test_a_score_replaces_only_one_with_the_same_span_name_and_giver(recorded):
    tel, spans = recorded()
    with tel.dispatch("helper") as agent, tel.tool("lookup") as tool:
        pass
    tel.score("helpful", 1, label="up", explanation="Quick.", by="ann", target=agent.ref)
    tel.score("helpful", label="up", explanation="Clear.", by="bob", target=agent.ref)
    tel.score("helpful", 0.5, by="ann", target=tool.ref)
    tel.score("polite", 1, by="ann", target=agent.ref)
    tel.score("helpful", 0, by="ann", target=agent.ref)
    (run,), top = runs(spans()), agent.ref.span_id
    assert len(run.scores) == 4
    assert {(s.span_id, s.name, s.by): (s.value, s.label, s.explanation) for s in run.scores} == {
        (top, "helpful", "ann"): (0, None, None),
        (top, "helpful", "bob"): (None, "up", "Clear."),
        (tool.ref.span_id, "helpful", "ann"): (0.5, None, None),
        (top, "polite", "ann"): (1, None, None),
    }


def test_who_gave_a_score_leaves_with_content_off_as_a_principal_does(recorded):
    tel, spans = recorded(privacy=Privacy())
    with tel.dispatch("helper", principal=1187):
        tel.score("helpful", 1, by=1187)
    (span,) = spans()
    (event,) = [event for event in span.events if event.name == SCORE]
    assert event.attributes["runspan.eval.by"] == span.attributes["runspan.principal.id"]


def test_two_ids_are_a_target_even_where_tokens_must_be_signed(recorded):
    tel, spans = recorded()
    with tel.dispatch("helper"), tel.tool("lookup") as tool:
        pass
    faults = []
    batch, later = recorded(ref_key="a key for the batch job", on_error=faults.append)
    batch.score("right tool", 1, target=runspan.Ref(tool.ref.trace_id, tool.ref.span_id))
    (run,) = runs([*spans(), *later()])
    assert [(s.name, s.span_id) for s in run.scores] == [("right tool", tool.ref.span_id)]
    assert faults == []


def test_a_late_score_inside_bind_has_that_tenant_principal_and_labels(recorded):
    first, _ = recorded()
    token = str(ask(first, QUESTION))
    tel, spans = recorded()
    with tel.bind(tenant="acme", principal="u-7", labels={"plan": "paid"}):
        tel.score("helpful", 0, target=token)
    (span,) = spans()
    said = {**span.attributes, **span.events[0].attributes}
    keys = "runspan.tenant.id", "runspan.principal.id", "plan"
    assert [said.get(key) for key in keys] == ["acme", "u-7", "paid"]
