"""A conversation, a user's runs or a failure is found in one command, and judged whole."""

import json
from contextlib import suppress

import pytest
from support.cli import in_a_process
from support.cli import runspan as command

import runspan
from runspan import Privacy, Usage, evaluators

JUDGES = """
import time
from concurrent.futures import ThreadPoolExecutor

def turns(session):
    return len(session)

def polite(run):
    return "please" in run.question

def stuck(run):
    with ThreadPoolExecutor(1) as pool:  # Python waits for a pool's threads at exit.
        pool.submit(time.sleep, 600 if run.question == "yes" else 0)
    return 1
"""


def data(*arguments):
    done = command(*arguments, "--json")
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def to_file(path):
    return runspan.connect("file", path=path, privacy=Privacy(content=True, tool_content=True))


def ask(tel, question, error=None, **who):
    with suppress(Exception), tel.workflow("support", input=question, **who) as top:
        with tel.dispatch("helper"):
            tel.chat("m").start().end(usage=Usage(input=100, output=10, cache_read=60, cost=0.25))
            with tel.tool("lookup"):
                if error:
                    raise error
        top.record(output=f"About {question}")


@pytest.fixture
def shop(tmp_path):
    """Two conversations that take turns, and a run with none."""
    (tmp_path / "judges.py").write_text(JUDGES)
    ada = {"session": "chat-1", "principal": "u-1", "tenant": "acme", "labels": {"plan": "pro"}}
    bo = {"session": "chat-2", "principal": "u-2", "tenant": "acme", "labels": {"plan": "free"}}
    with to_file(path := tmp_path / "spans.json") as tel:
        ask(tel, "Cancel my order, please.", **ada)
        ask(tel, "Where is QX-1187?", TimeoutError("no answer"), **bo)
        ask(tel, "yes", **ada)
        ask(tel, "Hello?", TimeoutError("no answer"), **bo)
        ask(tel, "Stock of A-1?", KeyError("A-1"))
    return path


class TestChoosing:
    @pytest.mark.parametrize(
        ("options", "count"),
        [
            (["--session", "chat-1"], 2),
            (["--principal", "u-2"], 2),
            (["--tenant", "acme"], 4),
            (["--label", "plan=free", "--tenant", "acme"], 2),
        ],
    )
    def test_report_counts_only_the_chosen_runs(self, shop, options, count):
        total = data("report", shop, *options)["total"]
        assert (total["runs"], total["input_tokens"]) == (count, 100 * count)

    def test_a_choice_that_matches_nothing_says_so(self, shop):
        done = command("report", shop, "--until", "2020-01-01")
        assert done.exit_code == 1 and "--until" in done.stderr and "Usage" not in done.stderr

    def test_python_chooses_in_the_same_words(self, shop):
        chosen = evaluators.runs(shop, principal="u-1", tenant="acme")
        assert [run.question for run in chosen] == ["Cancel my order, please.", "yes"]

    def test_one_users_runs_are_saved_to_a_file_that_reads_the_same(self, shop, tmp_path):
        done = command("show", shop, "--principal", "u-2", "--otlp-json", tmp_path / "bo.json")
        assert done.exit_code == 0, done.stderr
        saved = [(run.question, run.outcome) for run in evaluators.runs(tmp_path / "bo.json")]
        assert saved == [("Where is QX-1187?", "failed"), ("Hello?", "failed")]
        assert "Cancel" not in (tmp_path / "bo.json").read_text()


class TestFailures:
    def test_a_failed_run_names_where_its_failure_began(self, shop):
        first, second, *_ = evaluators.runs(shop)
        assert first.error is None
        assert (second.error.type, second.error.message) == ("TimeoutError", "no answer")
        assert second.error.span_id == second.tool_calls[0].ref.span_id

    def test_report_counts_each_failure_once_by_its_cause(self, shop):
        groups = data("report", shop, "--by", "error")["groups"]
        assert [(group["key"], group["runs"]) for group in groups] == [
            ("TimeoutError in execute_tool lookup", 2),
            ("KeyError in execute_tool lookup", 1),
        ]

    def test_the_table_shows_how_much_came_from_the_cache(self, shop):
        assert "60%" in command("report", shop).stdout


class TestSessions:
    def test_a_session_is_its_runs_in_order(self, shop):
        ada, bo = evaluators.sessions(shop)
        assert [run.question for run in ada] == ["Cancel my order, please.", "yes"]
        assert (ada.id, ada.usage.input, ada.usage.cost, len(bo)) == (ada[0].session, 200, 0.5, 2)

    def test_a_session_is_judged_once_and_again_when_it_has_grown(self, shop):
        judge = f"{shop.with_name('judges.py')}:turns"
        line = ("evaluate", shop, "--per", "session", "--with", judge, "--otlp-json", shop)
        assert data(*line)["scores"]["turns"]["count"] == 2
        with to_file(shop) as tel:
            ask(tel, "Thanks.", session="chat-1")
        assert data(*line)["scores"]["turns"]["count"] == 1
        scores = [[s.value for s in session.scores] for session in evaluators.sessions(shop)]
        assert scores == [[3], [2]]
        assert data("report", shop)["total"]["scores"]["turns"] == {"count": 2, "mean": 2.5}

    def test_a_conversation_is_printed_in_order(self, shop):
        said = command("show", shop, "--session", "chat-1", "--conversation").stdout.splitlines()
        assert [line for line in said if line.startswith(("user", "assistant"))] == [
            "user: Cancel my order, please.",
            "assistant: About Cancel my order, please.",
            "user: yes",
            "assistant: About yes",
        ]

    def test_a_session_with_one_chosen_run_is_given_whole(self, shop):
        last = list(evaluators.runs(shop, session="chat-1"))[-1]
        (session,) = evaluators.sessions(shop, since=last.started, principal="u-1")
        assert len(session) == 2


class TestEvaluate:
    @pytest.mark.parametrize(
        "wrong",
        ["--min=polite", "--min=polite=nan", "--label=plan", "--until=soon", "--timeout=0"],
    )
    def test_a_wrong_option_is_named_before_anything_is_read(self, wrong):
        done = command("evaluate", "missing.json", "--with", "missing.py:judge", wrong)
        assert (done.exit_code, wrong.partition("=")[0] in done.stderr) == (2, True)

    def test_a_floor_fails_with_no_baseline_and_fails_again(self, shop):
        judge = f"{shop.with_name('judges.py')}:polite"
        line = ("evaluate", shop, "--with", judge, "--otlp-json", shop, "--min")
        assert [command(*line, "polite=0.9").exit_code for _ in range(2)] == [1, 1]
        assert command(*line, "polite=0.2").exit_code == 0
        assert command(*line, "plite=0.2").exit_code == 1

    def test_a_judge_that_hangs_is_an_error_and_the_rest_go_on(self, shop):
        judge = f"{shop.with_name('judges.py')}:stuck"
        line = ("evaluate", shop, "--with", judge, "--otlp-json", shop, "--timeout", "1", "--json")
        found = json.loads(in_a_process(*line).stdout)
        assert (found["scores"]["stuck"]["count"], found["scores"]["stuck"]["errors"]) == (4, 1)
