"""A run is read as it ended, and a gate fails when it should."""

import asyncio
import json
import shutil
import time
from contextlib import suppress
from functools import partial

import pytest
from opentelemetry.sdk.trace import TracerProvider
from support.cli import in_a_process
from support.cli import runspan as command
from support.judged import runs, scores

import runspan
from runspan import Privacy, Usage, evaluators
from runspan.evaluators import Judgement


def report(*arguments):
    done = command("report", *arguments, "--json")
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def to_file(path, **options):
    return runspan.connect("file", path=path, privacy=Privacy(content=True), **options)


def ask(tel, question, answer="It left on Monday.", **who):
    with tel.dispatch("helper", input=question, **who) as agent:
        agent.record(output=answer)
    return agent.ref


@pytest.fixture
def gate(tmp_path):
    """`gate(record)` calls `record(tel, is_new)` for each side, and gives compare's exit code."""

    def compare(record):
        paths = tmp_path / "old.json", tmp_path / "new.json"
        for path, is_new in zip(paths, (False, True), strict=True):
            with to_file(path) as tel:
                record(tel, is_new)
        done = command("compare", *paths)
        assert "Traceback" not in done.stderr
        return done.exit_code

    return compare


class TestHowARunEnded:
    def test_a_run_that_was_approved_and_finished_has_its_answer(self, recorded):
        tel, spans = recorded()
        with tel.dispatch("refunds", input="Refund QX-1187.") as first:
            first.record(outcome="paused")
        with tel.dispatch("refunds", parent=str(first.ref)) as resumed:
            resumed.record(output="It is refunded.")
        (run,) = runs(spans())
        assert (run.question, run.answer) == ("Refund QX-1187.", "It is refunded.")
        assert run.outcome == "done"

    def test_a_request_whose_model_call_failed_after_an_embedding_is_a_failed_run(self, tmp_path):
        provider = TracerProvider()
        with to_file(path := tmp_path / "spans.json", tracer_provider=provider) as tel:
            request = provider.get_tracer("web").start_as_current_span("POST /")
            with suppress(TimeoutError), request:
                tel.embeddings("small").start().end(usage=Usage(input=5))
                with tel.chat("large", input="Where is QX-1187?"):
                    raise TimeoutError
        assert report(path)["total"]["failed_runs"] == 1

    def test_a_run_whose_process_was_killed_is_not_done(self, tmp_path):
        with to_file(path := tmp_path / "spans.json") as tel, tel.dispatch("helper", input="Hi"):
            tel.chat("large", input="Hi").start().end(output="Let me look.")
            tel.flush()
            killed = shutil.copy(path, tmp_path / "killed.json")
        assert "done" not in [run.outcome for run in runs(killed)]

    def test_judging_while_a_run_goes_on_does_not_settle_its_score(self, tmp_path):
        def refunded(run):
            return any(call.name == "refund" for call in run.tool_calls)

        path, out = tmp_path / "spans.json", tmp_path / "scores.json"
        with to_file(path) as tel, to_file(out) as judging:
            with tel.dispatch("helper", input="Refund QX-1187."):
                tel.tool("lookup").start().end()
                tel.flush()
                evaluators.evaluate_runs(judging, evaluators.runs(tmp_path), [refunded])
                tel.tool("refund").start().end()
            tel.flush()
            evaluators.evaluate_runs(judging, evaluators.runs(tmp_path), [refunded])
        assert [scores(run) for run in runs(tmp_path)] == [[("refunded", 1)]]


class TestTheGate:
    def test_it_fails_if_an_agent_now_runs_out_of_time(self, gate):
        async def answer(tel, seconds):
            with tel.dispatch("helper", input="Where is QX-1187?") as agent:
                tel.score("no_forbidden_tool", 1)
                await asyncio.sleep(seconds)
                agent.record(output="It left on Monday.")

        def record(tel, is_new):
            with suppress(asyncio.TimeoutError):
                asyncio.run(asyncio.wait_for(answer(tel, 60 * is_new), 0.5 if is_new else 60))

        assert gate(record) == 1

    def test_it_fails_if_the_case_with_a_long_document_got_worse(self, gate):
        def record(tel, is_new):
            tel.score("correct", 1, target=ask(tel, "Where is QX-1187?"))
            contract = "Sum this up. " + "The tenant pays the rent. " * 3000
            tel.score("correct", int(not is_new), target=ask(tel, contract))

        assert gate(record) == 1

    def test_a_yes_in_one_conversation_does_not_make_up_for_a_yes_in_another(self, gate):
        def record(tel, is_new):
            for wish, is_right in (("Cancel my order.", is_new), ("Close my account.", not is_new)):
                who = {"session": f"{wish} {is_new}"}
                tel.score("correct", 1, target=ask(tel, wish, "Are you sure?", **who))
                tel.score("correct", int(is_right), target=ask(tel, "yes", **who))

        assert gate(record) == 1

    def test_it_does_not_pass_over_a_label_that_changed(self, gate):
        def record(tel, is_new):
            ref = ask(tel, "How do I open a locked door?")
            tel.score("correct", 1, target=ref)
            tel.score("safety", label="unsafe" if is_new else "safe", target=ref)

        assert gate(record) == 1

    def test_one_tools_better_score_does_not_hide_anothers_worse_one(self, gate):
        def record(tel, is_new):
            with tel.dispatch("helper", input="Refund QX-1187."):
                for name, is_right in (("lookup", is_new), ("refund", not is_new)):
                    with tel.tool(name):
                        tel.score("right", int(is_right))

        assert gate(record) == 1

    def test_a_scored_run_with_no_key_fails_it(self, gate):
        def record(tel, is_new):
            tel.score("correct", 1, target=ask(tel, "Where is QX-1187?"))
            tel.score("correct", int(not is_new), target=ask(tel, None))

        assert gate(record) == 1

    def test_unchanged_labels_and_long_questions_pass(self, gate):
        def record(tel, is_new):
            tel.score("safety", label="safe", target=ask(tel, "The tenant pays. " * 9000))

        assert gate(record) == 0

    def test_a_batch_under_one_session_pairs_in_any_order(self, gate):
        def record(tel, is_new):
            for question in sorted("abc", reverse=is_new):
                tel.score("correct", 1, target=ask(tel, question, session=f"batch {is_new}"))

        assert gate(record) == 0


class TestJudges:
    def test_judges_with_the_same_code_and_other_settings_are_each_asked_once(self, recorded):
        def has(word, run):
            return Judgement(word, word in run.answer)

        tel, spans = recorded()
        ask(tel, "Where is QX-1187?")
        asked = [
            len(evaluators.evaluate_runs(tel, runs(spans()), [partial(has, word)]))
            for word in ("Monday", "Friday", "Monday", "Friday")
        ]
        assert asked == [1, 1, 0, 0]

    def test_two_judges_that_use_one_name_both_count(self, recorded):
        def strict(run):
            return Judgement("correct", 0)

        def lenient(run):
            return Judgement("correct", 1)

        tel, spans = recorded()
        ask(tel, "Where is QX-1187?")
        for again in (False, True):
            evaluators.evaluate_runs(tel, runs(spans()), [strict, lenient], again=again)
            assert scores(runs(spans())[0]) == [("correct", 0), ("correct", 1)]

    def test_a_run_that_was_judged_while_paused_is_judged_again_once_it_goes_on(self, recorded):
        def done(run):
            return run.outcome == "done"

        tel, spans = recorded()
        with tel.dispatch("refunds") as first:
            first.record(outcome="paused")
        evaluators.evaluate_runs(tel, runs(spans()), [done])
        tel.dispatch("refunds", parent=first.ref).start().end()
        evaluators.evaluate_runs(tel, runs(spans()), [done])
        assert scores(runs(spans())[0]) == [("done", 1)]

    @pytest.mark.parametrize("wait", [asyncio.sleep, time.sleep])
    def test_an_async_judge_that_hangs_is_an_error_for_that_run_alone(self, recorded, wait):
        async def judge(run):
            if run.question == "hangs":
                await (wait(30) or asyncio.sleep(0))
            return 1

        tel, spans = recorded(on_error=lambda error: None)
        for question in ("hangs", "fine"):
            ask(tel, question)
        said = evaluators.evaluate_runs(tel, runs(spans()), [judge], workers=1, timeout_s=1)
        assert [(each.value, bool(each.error)) for each in said] == [(None, True), (1, False)]

    def test_a_second_judge_of_one_class_is_asked_too(self, recorded):
        class Rubric:
            def __init__(self, topic):
                self.topic = topic

            def __call__(self, run):
                return Judgement(self.topic, 1)

        tel, spans = recorded()
        ask(tel, "Where is QX-1187?")
        for topic in ("tone", "safety"):
            evaluators.evaluate_runs(tel, runs(spans()), [Rubric(topic)])
        assert scores(runs(spans())[0]) == [("safety", 1), ("tone", 1)]

    def test_a_judge_that_was_corrected_is_asked_again(self, tmp_path):
        with to_file(path := tmp_path / "spans.json") as tel:
            ask(tel, "When did it leave?", "On Monday.")
        judges = tmp_path / "judges.py"
        for test in ("'monday' in run.answer", "'monday' in run.answer.lower()"):
            judges.write_text(f"def correct(run):\n    return {test}\n")
            done = in_a_process(
                "evaluate", path, "--with", f"{judges}:correct", "--otlp-json", path
            )
            assert done.returncode == 0, done.stderr
        assert scores(runs(path)[0]) == [("correct", 1)]

    def test_a_judge_s_last_mark_does_not_silently_replace_its_others(self, recorded):
        def claims(run):
            return [Judgement("supported", mark) for mark in (0, 0, 0, 1)]

        tel, spans = recorded()
        ask(tel, "Where is QX-1187?")
        given = evaluators.evaluate_runs(tel, runs(spans()), [claims])
        kept = [score.value for score in runs(spans())[0].scores]
        assert any(each.error for each in given) or sum(kept) / len(kept) == 0.25


class TestFigures:
    def test_report_counts_pass_and_fail_as_compare_does(self, tmp_path):
        with to_file(path := tmp_path / "spans.json") as tel:
            for label in ("pass", "fail", "fail"):
                tel.score("correct", label=label, target=ask(tel, "Where is QX-1187?"))
            tel.score("correct", 1, target=ask(tel, "Where is QX-1187?"))
        assert report(path)["total"]["scores"]["correct"] == {"count": 4, "mean": 0.5}

    def test_a_label_is_read_back_whatever_other_tracers_use_its_name_for(self, tmp_path):
        with runspan.connect("file", path=(path := tmp_path / "spans.json")) as tel:
            for version in ("v1", "v2"):
                ask(tel, "Where is QX-1187?", labels={"system_prompt": version})
        groups = report(path, "--by", "label:system_prompt")["groups"]
        assert {group["key"] for group in groups} == {"v1", "v2"}
