"""`evaluate_runs`."""

import asyncio
import threading
from functools import partial

import pytest
from opentelemetry.trace import SpanKind
from support.judged import QUESTION, ask, runs, scores

from runspan import evaluators
from runspan.evaluators import Judgement


def test_a_bool_or_a_number_is_named_after_its_judge_and_none_is_no_opinion(recorded):
    tel, spans = recorded()
    a, b = ask(tel, "a", "yes"), ask(tel, "b", "")

    def agrees(run):
        return run.answer == "yes"

    async def brevity(run):
        await asyncio.sleep(0.01)
        return 0.25 if run.question == "a" else 0

    def only_of_a(run):
        return 3 if run.question == "a" else None

    given = evaluators.evaluate_runs(tel, evaluators.runs(spans()), [agrees, brevity, only_of_a])
    assert len(given) == 5
    assert {(j.trace_id, j.name, j.value) for j in given} == {
        (a.trace_id, "agrees", 1), (a.trace_id, "brevity", 0.25), (a.trace_id, "only_of_a", 3),
        (b.trace_id, "agrees", 0), (b.trace_id, "brevity", 0),
    }  # fmt: skip
    assert [scores(run) for run in runs(spans())] == [
        [("agrees", 1), ("brevity", 0.25), ("only_of_a", 3)],
        [("agrees", 0), ("brevity", 0)],
    ]


def test_judgements_go_on_the_top_or_on_the_span_that_they_name(side_by_side):
    tel, tracer, exporter = side_by_side
    request = tracer.start_as_current_span("POST /ask", kind=SpanKind.SERVER)
    with request, tel.dispatch("helper") as agent, tel.tool("lookup") as tool:
        pass

    def tone(run):
        return Judgement("tone", label="warm", explanation="It says please.", by="judge-v2")

    def each_tool(run):
        return [Judgement("needed", 1, span_id=call.ref.span_id) for call in run.tool_calls]

    given = evaluators.evaluate_runs(tel, runs(exporter), [tone, each_tool])
    assert [judgement.trace_id for judgement in given] == [agent.ref.trace_id] * 2
    needed, warm = sorted(runs(exporter)[0].scores, key=lambda score: score.name)
    assert (needed.span_id, warm.span_id) == (tool.ref.span_id, agent.ref.span_id)
    assert (warm.label, warm.explanation, warm.by) == ("warm", "It says please.", "judge-v2")


def test_a_judge_that_raises_gives_an_error_and_no_score_and_the_rest_go_on(recorded):
    tel, spans = recorded()
    refs = [ask(tel, question) for question in "abc"]

    def fragile(run):
        if run.question == "a":
            raise TimeoutError("the grader did not answer")
        return 0.5

    def steady(run):
        return True

    given = evaluators.evaluate_runs(tel, runs(spans()), [fragile, steady], workers=1)
    assert [(j.name, j.trace_id) for j in given if j.error] == [("fragile", refs[0].trace_id)]
    both = [("fragile", 0.5), ("steady", 1)]
    assert [scores(run) for run in runs(spans())] == [[("steady", 1)], both, both]


@pytest.mark.parametrize("name", ["grade", "faithful"])
def test_a_judge_is_not_called_for_a_run_that_has_its_score_unless_again(recorded, name):
    tel, spans = recorded()
    asked, mark = [], 0.25

    def grade(run):
        asked.append(run.question)
        return mark if name == "grade" else Judgement(name, mark)

    ask(tel, "a")
    evaluators.evaluate_runs(tel, runs(spans()), [grade])
    ask(tel, "b")
    evaluators.evaluate_runs(tel, runs(spans()), [grade])
    assert asked == ["a", "b"]
    mark = 0.75
    evaluators.evaluate_runs(tel, runs(spans()), [grade], again=True)
    assert sorted(asked) == ["a", "a", "b", "b"]
    assert [scores(run) for run in runs(spans())] == [[(name, 0.75)]] * 2


@pytest.mark.parametrize("traced_by", ["runspan", "another library"])
def test_what_a_judge_asks_a_model_is_no_run_and_in_no_runs_totals(side_by_side, traced_by):
    tel, tracer, exporter = side_by_side
    ref = ask(tel, QUESTION)

    def graded(run):
        if traced_by == "runspan":
            ask(tel, f"Is this right? {run.answer}")
        else:
            call = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 5000}
            tracer.start_span("chat grader", attributes=call).end()
        return 1

    evaluators.evaluate_runs(tel, runs(exporter), [graded])
    (run,) = runs(exporter)
    assert (run.trace_id, len(run), scores(run)) == (ref.trace_id, 2, [("graded", 1)])
    assert (run.usage.input, run.usage.output, run.usage.cost) == (100, 10, 0.25)


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        ("yes", "returned str"),
        ({"score": 1}, "returned dict"),
        ([1, 0], "a list with int"),
        (float("nan"), "not a finite number"),
        (Judgement("odd"), "needs a value"),
        (Judgement("odd", 1, span_id="ab" * 8), "has no span"),
    ],
)
def test_what_is_no_score_is_named_with_the_cause_and_never_filed(recorded, returned, cause):
    tel, spans = recorded(on_error=lambda error: None)
    ask(tel, QUESTION)

    def odd(run):
        return returned

    (judgement,) = evaluators.evaluate_runs(tel, runs(spans()), [odd])
    assert (judgement.name, judgement.value) == ("odd", None)
    assert cause in judgement.error
    assert len(spans()) == 2


def test_judges_of_one_name_keep_their_scores_apart(recorded):
    tel, spans = recorded()
    ask(tel, QUESTION)

    def longer(than, run):
        return len(run.answer) > than

    evaluators.evaluate_runs(tel, runs(spans()), [partial(longer, 5), partial(longer, 500)])
    assert scores(runs(spans())[0]) == [("longer", 1), ("longer#2", 0)]


def test_as_many_judges_wait_at_once_as_there_are_workers_and_async_ones_share_a_loop(recorded):
    tel, spans = recorded()
    for number in range(8):
        ask(tel, str(number))
    everyone, loops = threading.Barrier(8), set()

    def waits(run):
        return everyone.wait(30) >= 0

    async def awaits(run):
        loops.add(asyncio.get_running_loop())
        raise SystemExit

    given = evaluators.evaluate_runs(tel, runs(spans()), [waits], workers=8)
    assert [judgement.value for judgement in given] == [1] * 8
    given = evaluators.evaluate_runs(tel, runs(spans()), [awaits], workers=8)
    assert ([judgement.error for judgement in given], len(loops)) == (["SystemExit"] * 8, 1)
