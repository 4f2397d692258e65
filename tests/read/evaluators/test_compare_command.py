"""`runspan compare`."""

import pytest
from support.cli import runspan as command
from support.judged import QUESTION, ask, data, to_file

from runspan import Privacy
from runspan._read.evaluators.comparing import interval


def record(tel, marks, name="correct", **labels):
    """A run for each mark of each case. None is a run with no score, and "failed" a failure."""
    for case, given in marks.items():
        for mark in given if isinstance(given, list) else [given]:
            outcome = "failed" if mark == "failed" else "done"
            ref = ask(tel, f"What of {case}?", outcome=outcome, labels={"case": case} | labels)
            if mark is not None:
                tel.score(name, 1 if mark == "failed" else mark, target=ref)


@pytest.fixture
def compare(tmp_path):
    """`compare(old, new)` saves both sets of marks, and gives a function that compares them."""

    def save(old, new, name="correct"):
        paths = tmp_path / "old.json", tmp_path / "new.json"
        for path, marks in zip(paths, (old, new), strict=False):
            with to_file(path) as tel:
                record(tel, marks, name)
        return lambda *options: data("compare", *paths, "--key", "label:case", *options)

    return save


BEFORE = {f"q{n}": int(n > 6) for n in range(1, 31)}
AFTER = BEFORE | dict.fromkeys(["q1", "q2", "q3", "q4", "q5"], 1) | {"q7": 0, "q11": 0}


def test_a_better_mean_does_not_hide_two_worse_cases(compare):
    code, found = compare(BEFORE, dict(reversed(AFTER.items())))()
    correct = found["scores"]["correct"]
    assert (code, found["version"], found["paired"]) == (1, 1, 30)
    assert [correct[key] for key in ("old", "new", "change")] == pytest.approx([0.8, 0.9, 0.1])
    assert sorted(correct["worse"]) == ["q11", "q7"]
    assert sorted(correct["better"]) == ["q1", "q2", "q3", "q4", "q5"]
    assert found["only_old"] == found["only_new"] == found["newly_failed"] == []
    assert found["cost"]["old"] == found["cost"]["new"] > 0
    assert set(found["p50_s"]) == {"old", "new"}


def test_fail_on_mean_lets_noise_pass_and_its_interval_is_always_the_same(compare):
    compared = compare(BEFORE, AFTER)
    (code, found), (_, again) = compared("--fail-on", "mean"), compared("--fail-on", "mean")
    low, high = found["scores"]["correct"]["interval"]
    assert code == 0
    assert -0.2 < low <= 0 and 0.2 <= high < 0.4
    assert again["scores"]["correct"]["interval"] == [low, high]


def test_fail_on_mean_catches_a_small_fall_in_cases_that_differ_widely(compare):
    old = {f"q{n}": 0.1 + n * 0.04 for n in range(20)}
    new = {case: mark - 0.02 - n % 3 * 0.01 for n, (case, mark) in enumerate(old.items())}
    code, found = compare(old, new)("--fail-on", "mean")
    low, high = found["scores"]["correct"]["interval"]
    assert code == 1 and -0.05 < low <= high < 0


def test_repeats_of_a_case_are_averaged(compare):
    code, found = compare({"a": [1, 0], "b": [0, 0, 0, 1]}, {"a": [0, 1, 1, 0], "b": [1, 0]})()
    correct = found["scores"]["correct"]
    assert (code, found["paired"], correct["better"], correct["worse"]) == (0, 2, ["b"], [])
    assert (correct["old"], correct["new"]) == pytest.approx((0.375, 0.5), abs=0.01)


@pytest.mark.parametrize(
    ("new", "code", "listed"),
    [
        pytest.param({"a": 1}, 1, {"only_old": ["b"]}, id="a run is missing"),
        pytest.param({"a": 1, "b": None}, 1, {}, id="a score is missing"),
        pytest.param({"a": 1, "b": "failed"}, 1, {"newly_failed": ["b"]}, id="a run failed"),
        pytest.param({"a": 1, "b": 1, "c": 0}, 0, {"only_new": ["c"]}, id="a case is new"),
    ],
)
def test_a_case_that_lacks_what_it_had_fails_either_gate(compare, new, code, listed):
    compared = compare({"a": 1, "b": 1}, new)
    exited, found = compared()
    assert (exited, compared("--fail-on", "mean")[0]) == (code, code)
    assert {key: found[key] for key in listed} == listed


def test_lower_is_better_turns_a_score_round(compare):
    compared = compare({"a": 0.5, "b": 0.5}, {"a": 0.25, "b": 0.5}, name="toxicity")
    code, found = compared("--lower-is-better", "toxicity")
    toxicity = found["scores"]["toxicity"]
    assert (code, toxicity["better"], toxicity["worse"]) == (0, ["a"], [])
    assert compared()[0] == 1


def test_misspelled_lower_is_better_does_not_let_a_worse_case_pass(compare):
    compared = compare({"a": 0.1}, {"a": 0.9}, name="toxicity")
    assert compared("--lower-is-better", "toxcity")[0] == 1


def test_both_sides_come_from_one_file_and_pair_by_their_question(tmp_path):
    with to_file(path := tmp_path / "spans.json") as tel:
        record(tel, {"tax": 1, "vat": 1}, prompt="v1")
        record(tel, {"vat": 0, "tax": 1}, prompt="v2")
        record(tel, {"tax": 0, "toll": 0}, prompt="v3")
    sides = "--old", "label:prompt=v1", "--new", "label:prompt=v2"
    code, found = data("compare", path, *sides)
    assert (code, found["paired"], found["only_new"]) == (1, 2, [])
    assert found["scores"]["correct"]["worse"] == ["What of vat?"]
    assert "What of vat?" in command("compare", path, *sides).stdout


def test_runs_with_no_question_do_not_pair_and_compare_says_so(tmp_path):
    paths = tmp_path / "old.json", tmp_path / "new.json"
    for path in paths:
        with to_file(path, privacy=Privacy()) as tel:
            record(tel, {"a": 1, "b": 1})
    done = command("compare", *paths)
    said = done.stdout + done.stderr
    assert done.exit_code == 1 and "Traceback" not in said
    assert "question" in said or "--key" in said
    assert command("compare", *paths, "--key", "label:case").exit_code == 0


@pytest.mark.parametrize(("pairs", "table_value"), [(5, 2.776), (10, 2.262), (30, 2.045)])
def test_the_interval_is_students(pairs, table_value):
    """The values are from the NIST handbook's table. One 1 among zeros has an error of 1/n."""
    low, high = interval([1.0] + [0.0] * (pairs - 1))
    assert (high - low) / 2 * pairs == pytest.approx(table_value, abs=0.002)


def test_below_five_pairs_there_is_no_interval_and_any_worse_case_counts(compare):
    code, found = compare({"a": 1, "b": 0}, {"a": 0, "b": 1})("--fail-on", "mean")
    assert (code, found["scores"]["correct"]["interval"]) == (1, None)


def test_a_gate_that_compared_no_score_fails(compare):
    code, found = compare({"a": None}, {"a": None})()
    assert (code, found["paired"]) == (1, 1)


def test_a_label_that_is_a_verdict_is_compared(tmp_path):
    for name, verdict in (("old", "pass"), ("new", "FAIL")):
        with to_file(tmp_path / name) as tel:
            tel.score("safe", label=verdict, target=ask(tel, QUESTION))
    code, found = data("compare", tmp_path / "old", tmp_path / "new")
    assert (code, found["scores"]["safe"]["worse"]) == (1, [QUESTION])


def test_the_table_fits_80_columns_has_the_worse_first_and_keeps_text_as_text(compare, tmp_path):
    odd = "\x1b[2J" + "long " * 40
    compare(BEFORE | {odd: 1}, AFTER | {odd: 0}, name="a score with a long name " * 3)
    lines = command("compare", tmp_path / "old.json", tmp_path / "new.json").stdout.splitlines()
    assert lines[:2] == ["Worse: 3 cases", "  What of q7?"]
    assert max(map(len, lines)) <= 80
    assert "\x1b" not in "".join(lines)
