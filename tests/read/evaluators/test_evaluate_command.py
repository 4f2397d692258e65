"""`runspan evaluate`."""

import json
import signal
import subprocess
import sys
from functools import partial

import pytest
from support.cli import runspan as command
from support.judged import ask, data, runs, scores, to_file
from support.receivers import eventually

JUDGES = """
from pathlib import Path

def is_short(run):
    with Path(__file__).with_name("asked.txt").open("a") as asked:
        asked.write(run.question + "\\n")
    return len(run.answer) < 5

async def length(run):
    return len(run.answer)

def fragile(run):
    if run.question == "b":
        raise TimeoutError("the grader did not answer")
    return 0.5
"""


@pytest.fixture
def saved(tmp_path):
    """A folder with a file of three runs, and a function that gives `--with` for each name."""
    (folder := tmp_path / "runs").mkdir()
    with to_file(folder / "spans.json") as tel:
        for question, answer in {"a": "yes", "b": "not at all", "c": "no"}.items():
            ask(tel, question, answer)
    (judges := tmp_path / "judges.py").write_text(JUDGES)
    return folder, lambda *names: [part for n in names for part in ("--with", f"{judges}:{n}")]


def test_evaluate_writes_scores_that_the_readers_take_beside_the_traces(saved):
    folder, judges = saved
    traces, out = folder / "spans.json", folder / "scores.json"
    before = traces.read_bytes()
    code, found = data("evaluate", traces, *judges("is_short", "length"), "--otlp-json", out)
    assert (code, found["version"], found["runs"]) == (0, 1, 3)
    assert found["scores"] == {
        "is_short": {"count": 3, "mean": pytest.approx(2 / 3, abs=0.01), "errors": 0},
        "length": {"count": 3, "mean": 5, "errors": 0},
    }
    assert traces.read_bytes() == before
    assert [dict(scores(run))["length"] for run in runs(folder)] == [3, 10, 2]
    total = data("report", traces, out)[1]["total"]
    assert (total["runs"], total["scores"]["length"]) == (3, {"count": 3, "mean": 5})


def test_evaluate_exits_with_1_if_a_judge_raised_and_keeps_the_other_scores(saved):
    folder, judges = saved
    out = folder / "scores.json"
    code, found = data("evaluate", folder / "spans.json", *judges("fragile"), "--otlp-json", out)
    assert (code, found["scores"]) == (1, {"fragile": {"count": 2, "mean": 0.5, "errors": 1}})
    assert [len(run.scores) for run in runs(folder)] == [1, 0, 1]


def test_evaluate_fails_if_there_was_no_run_or_the_scores_cannot_be_written(saved, tmp_path):
    folder, judges = saved
    out = "--otlp-json", tmp_path / "scores.json"
    done = command("evaluate", folder, *judges("length"), "--since", "2999-01-01", *out)
    assert done.exit_code == 1 and "Traceback" not in done.stderr
    beneath_a_file = "--otlp-json", tmp_path / "judges.py" / "scores.json"
    done = command("evaluate", folder, *judges("length"), *beneath_a_file)
    assert done.exit_code and "Traceback" not in done.stderr


def test_evaluate_passes_over_what_has_been_scored_unless_again(saved, tmp_path):
    folder, judges = saved
    asked = []
    for number, more in enumerate([(), (), ("--again",)]):
        out = tmp_path / f"scores-{number}.json"
        done = command("evaluate", folder, *judges("is_short"), "--otlp-json", out, *more)
        assert done.exit_code == 0, done.stderr
        asked.append(len((tmp_path / "asked.txt").read_text().split()))
        if number != 1:
            out.rename(folder / out.name)
    assert asked == [3, 3, 6]
    assert [len(run.scores) for run in runs(folder)] == [1, 1, 1]


SLOW = """
import time
from pathlib import Path

def slow(run):
    here = Path(__file__).parent
    with (here / "asked.txt").open("a") as asked:
        asked.write(run.question + "\\n")
    print("thinking")
    while run.question == "c" and not (here / "go on").exists():
        time.sleep(0.05)
    return True
"""


def test_after_ctrl_c_what_was_judged_is_kept_and_the_same_command_does_the_rest(saved, tmp_path):
    folder, _ = saved
    (judges := tmp_path / "slow.py").write_text(SLOW)
    asked, out = tmp_path / "asked.txt", tmp_path / "scores.json"
    line = [sys.executable, "-m", "runspan", "evaluate", folder, "--with", f"{judges}:slow"]
    line += ["--otlp-json", out, "--workers", "1", "--json"]
    hears = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job ignores it.
    with subprocess.Popen(line, stdout=subprocess.PIPE, preexec_fn=hears) as process:
        eventually(lambda: asked.exists() and "c" in asked.read_text())
        process.send_signal(signal.SIGINT)
        assert json.load(process.stdout)["scores"]["slow"]["count"] == 2
    assert process.returncode == 130
    (tmp_path / "go on").touch()
    assert json.loads(subprocess.check_output(line))["scores"]["slow"]["count"] == 1
    assert asked.read_text().split() == ["a", "b", "c", "c"]
    assert [scores(run) for run in runs([folder, out])] == [[("slow", 1)]] * 3


@pytest.mark.parametrize(
    ("source", "cause"),
    [("import absent_library", "absent_library"), ("def other(run): ...", "has no attribute")],
)
def test_a_judge_that_cannot_be_loaded_is_named_with_the_cause(saved, tmp_path, source, cause):
    (path := tmp_path / "broken.py").write_text(source)
    done = command("evaluate", saved[0], "--with", f"{path}:grade")
    assert done.exit_code == 1
    assert "broken.py:grade" in done.stderr and cause in done.stderr


def test_scores_are_not_appended_to_a_file_of_another_kind(saved, tmp_path):
    folder, judges = saved
    done = command("evaluate", folder, *judges("length"), "--otlp-json", tmp_path / "judges.py")
    assert (done.exit_code, (tmp_path / "judges.py").read_text()) == (2, JUDGES)


@pytest.mark.parametrize("flags", [[], ["--content"]])
def test_an_explanation_leaves_only_with_content(saved, tmp_path, flags):
    code = "from runspan.evaluators import Judgement\n"
    code += "def why(run): return Judgement('why', 1, explanation='It says canary.')"
    (path := tmp_path / "why.py").write_text(code)
    out = tmp_path / "scores.json"
    command("evaluate", saved[0], "--with", f"{path}:why", "--otlp-json", out, *flags)
    assert ("canary" in out.read_text()) == bool(flags)


NAMELESS = """
from functools import partial
def says(run, word): return word in run.answer
says_yes, says_no = partial(says, word="yes"), partial(says, word="no")
is_long = lambda run: len(run.answer) > 5
"""


def test_a_judge_with_no_name_of_its_own_has_the_one_that_it_was_loaded_by(saved, tmp_path):
    folder, _ = saved
    (judges := tmp_path / "nameless.py").write_text(NAMELESS)
    for name in ("says_yes", "says_no", "is_long"):
        command("evaluate", folder, "--with", f"{judges}:{name}", "--otlp-json", folder / "scores")
    assert scores(runs(folder)[0]) == [("is_long", 0), ("says_no", 0), ("says_yes", 1)]
