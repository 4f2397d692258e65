"""Every command gives the same figures, and they are those that the runs were made with."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.judged import data, runs, to_file

from runspan import Usage, sinks

CALL = st.tuples(st.integers(1, 5000), st.none() | st.sampled_from([0.25, 0.5]))
RUN = st.fixed_dictionaries(
    {
        "calls": st.lists(CALL, min_size=1, max_size=3),
        "outcomes": st.sampled_from(
            [["done"], ["failed"], ["paused", "done"], ["paused", "failed"]]
        ),
        "scores": st.lists(st.sampled_from([0, 1]), min_size=1, max_size=2),
    }
)


def record(tel, number, calls, outcomes, scores):
    parts = []
    for outcome in outcomes:
        with tel.dispatch(
            "helper", input=f"Q{number}", parent=parts[-1] if parts else None
        ) as part:
            for tokens, cost in calls:
                tel.chat("m").start().end(usage=Usage(input=tokens, output=1, cost=cost))
            part.record(outcome=outcome)
        parts.append(part.ref)
    for value in scores:
        tel.score("correct", value, target=parts[0])


@settings(max_examples=25)
@given(st.lists(RUN, min_size=1, max_size=4), st.sampled_from(["spans", "events"]), st.booleans())
def test_every_command_gives_the_same_figures(made, kind, is_written_twice):
    calls = [call for run in made for call in run["calls"] * len(run["outcomes"])]
    tokens, cost = sum(call[0] for call in calls), sum(call[1] or 0 for call in calls)
    failed = sum(run["outcomes"][-1] == "failed" for run in made)
    mean = pytest.approx(sum(run["scores"][-1] for run in made) / len(made))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with to_file(folder / "spans", sinks=[sinks.FileSink(folder / "events")]) as tel:
            for number, run in enumerate(made):
                record(tel, number, **run)
        path = folder / kind
        path.write_bytes(path.read_bytes() * (1 + is_written_twice))

        total, shown = data("report", path)[1]["total"], data("show", path)[1]["summary"]
        read, compared = runs(path), data("compare", path, path)[1]
    assert (total["runs"], shown["traces"], len(read), compared["paired"]) == (len(made),) * 4
    assert total["input_tokens"] == shown["input_tokens"] == tokens
    assert sum(run.usage.input for run in read) == tokens
    assert total["failed_runs"] == sum(run.outcome == "failed" for run in read) == failed
    costs = total["cost"], shown["cost"], (compared["cost"]["old"] or 0) * len(made)
    assert [each or 0 for each in costs] == [pytest.approx(cost)] * 3
    assert [total["scores"]["correct"]["mean"], compared["scores"]["correct"]["old"]] == [mean] * 2


def test_a_disabled_sdk_does_not_stop_reading(tmp_path, monkeypatch):
    with to_file(tmp_path / "spans", sinks=[sinks.FileSink(tmp_path / "events")]) as tel:
        record(tel, 1, [(7, None)], ["done"], [])
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    for path in tmp_path.iterdir():
        assert [run.usage.input for run in runs(path)] == [7]
        assert data("show", path)[1]["summary"]["input_tokens"] == 7
