"""`compare` says in words whether the new version is better or costlier, and its figures agree."""

import json

import pytest
from support.cli import runspan as command

import runspan
from runspan import Privacy, Usage


def answer(tel, case, *, score=1, cost=0.01, unpriced=False, crashes=False):
    with tel.dispatch("helper", input=f"Question {case}") as agent:
        tel.chat("m").start().end(usage=Usage(input=100, cost=cost))
        if unpriced:
            tel.chat("local").start().end(usage=Usage(input=100))
        if crashes:
            agent.record(error=ConnectionError("the index is down"))
    if not crashes:
        tel.score("correct", score, target=agent.ref)


@pytest.fixture
def compare(tmp_path):
    """`compare(old, new)` takes each side's options as a function of the case's number."""

    def run(old, new):
        paths = tmp_path / "old.json", tmp_path / "new.json"
        for path, options in zip(paths, (old, new), strict=True):
            with runspan.connect("file", path=path, privacy=Privacy(content=True)) as tel:
                for case in range(10):
                    answer(tel, case, **options(case))
        said = command("compare", *paths, "--html", tmp_path / "page.html")
        found = json.loads(command("compare", *paths, "--json").stdout)
        return found, " ".join(said.stdout.split())

    return run


def test_a_dearer_version_with_an_unpriced_call_does_not_look_cheaper(compare):
    found, _ = compare(lambda n: {}, lambda n: {"cost": 1, "unpriced": True} if n else {"cost": 0})
    assert found["cost"] == pytest.approx({"old": 0.01, "new": 0.9})
    assert found["cost_complete"] is False


def test_cases_that_no_longer_crash_are_repaired(compare):
    found, _ = compare(lambda n: {"crashes": n < 8}, lambda n: {})
    assert found["repaired"] == [f"Question {n}" for n in range(8)]


def test_a_mean_says_how_few_cases_it_covers(compare):
    found, said = compare(lambda n: {"score": int(n > 0)}, lambda n: {"crashes": n > 1})
    assert found["compared"] == {"correct": 2} and "2 of 10" in said


def test_a_failure_has_its_reason_on_the_page(compare, tmp_path):
    compare(lambda n: {}, lambda n: {"crashes": n == 3})
    assert "ConnectionError" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ({}, {}, ["not clearly changed", "stayed at $0.0100", "Passed, because no case got worse"]),
        ({}, {"score": 0}, ["Quality is worse in correct", "correct got worse in 10 of 10 cases"]),
        ({"score": 0}, {"cost": 0.8}, ["Quality is better in correct", "$0.8000 (80.0 times)"]),
        ({}, {"crashes": True}, ["worse in the failure rate", "failed with ConnectionError"]),
        ({}, {"cost": 0.005, "unpriced": True}, ["was $0.0100 and is at least $0.0050"]),
    ],
)
def test_it_answers_in_words(compare, old, new, words):
    _, said = compare(lambda n: old, lambda n: new)
    assert [each for each in [*words, "old.json, and the new one"] if each not in said] == []
