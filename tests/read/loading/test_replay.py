import contextlib
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.cli import imported
from support.scripted import every_note, everything, support_run
from support.traced import EVERYTHING, Traced, shape

from runspan import Privacy, Usage
from runspan._core.events.stream import SCOPE_KINDS
from runspan.importers import import_file
from runspan.sinks import FileSink, Recording

texts = st.sampled_from(["", "a", "東京", "a\ud83e", '{"token": "x"}', "x" * 300]) | st.text(
    max_size=4
)
data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)
user_keys = st.sampled_from(["app.a", "app.b"])
options = st.fixed_dictionaries(
    {},
    optional={
        "input": data,
        "session": st.sampled_from(["s", "t"]),
        "principal": st.just("ann"),
        "labels": st.dictionaries(user_keys, data),
        "attributes": st.dictionaries(user_keys, data),
    },
)
results = st.fixed_dictionaries(
    {},
    optional={
        "output": data,
        "usage": st.builds(Usage, st.integers(0, 9), st.none() | st.integers(0, 9)),
        "outcome": st.sampled_from(["cancelled", "paused", "rejected", "failed"]),
    },
)
actions = st.sampled_from(["score", "late score", "raise", *every_note("said", "did")])
scopes = st.deferred(
    lambda: st.tuples(
        st.sampled_from(SCOPE_KINDS),
        texts,
        options,
        results,
        st.lists(actions | scopes, max_size=3),
    )
)


def play(tel, tree):
    kind, name, given_options, result, steps = tree
    named = [] if kind in ("attempt", "turn") else [name]
    with contextlib.suppress(KeyError), getattr(tel, kind)(*named, **given_options) as scope:
        scope.record(**result)
        for step in steps:
            if isinstance(step, tuple):
                play(tel, step)
            elif step == "raise":
                raise KeyError(name)
            elif step == "score":
                tel.score("now", 1, explanation=name)
            elif step != "late score":
                tel.note(step)
    if "late score" in steps:
        tel.score("late", label="ok", target=str(scope.ref))


@settings(max_examples=300)
@given(scopes, st.sampled_from([Privacy(), EVERYTHING, Privacy(True, True, 40)]))
def test_any_tree_replays_as_the_live_run(tree, privacy):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace")
        live, replay = Traced(privacy=privacy, sinks=[FileSink(path)]), Traced(privacy=privacy)
        with live.telemetry:
            play(live.telemetry, tree)
        with replay.telemetry:
            import_file(replay.telemetry, path)
    assert (shape(replay.spans), replay.faults) == (shape(live.spans), [])


@pytest.mark.parametrize("kind", ["trace", "recording"])
def test_command_replays_with_the_original_ids_times_and_late_scores(cap, tel, tmp_path, kind):
    tel.attach(FileSink(tmp_path / "trace"))
    tel.attach(recording := Recording())
    everything(tel)
    tel.close()
    recording.save(tmp_path / "recording")
    assert shape(imported(tmp_path, tmp_path / kind, "--content", "--tool-content")) == shape(
        cap.spans
    )


def test_replay_passes_the_gate_again(traced, tel, tmp_path):
    tel.attach(FileSink(tmp_path / "trace"))
    everything(tel, "MARK", "MARK")
    tel.close()
    import_file((strict := traced()).telemetry, tmp_path / "trace")
    assert len(strict.spans) > 10
    assert "MARK" not in strict.everywhere()


def test_torn_trace_keeps_what_came_before(traced, tel, tmp_path):
    tel.attach(FileSink(path := tmp_path / "trace"))
    support_run(tel)
    tel.close()
    path.write_bytes(path.read_bytes()[:-20])
    assert import_file((replay := traced()).telemetry, path).torn
    assert replay.tree().startswith("invoke_workflow support [abandoned]\n  task triage\n")


def test_damaged_content_costs_only_itself(traced, cap, tel, tmp_path):
    tel.attach(FileSink(path := tmp_path / "trace"))
    support_run(tel)
    tel.close()
    path.write_bytes(path.read_bytes().replace(b'"text":"[{', b'"text":"[{{'))
    import_file((replay := traced(privacy=EVERYTHING)).telemetry, path)
    assert replay.tree() == cap.tree()
    assert replay.attributes("invoke_agent helper")["runspan.input.withheld"] == "unserialisable"


@pytest.mark.parametrize("field", ["trace_id", "span_id", "parent_span_id"])
def test_line_with_a_damaged_id_is_counted_as_unreadable(traced, tel, tmp_path, field):
    tel.attach(FileSink(path := tmp_path / "trace"))
    tel.score("n", 1, target=support_run(tel))
    tel.close()
    *lines, last = path.read_text().splitlines()
    path.write_text("\n".join([*lines, last.replace(f'"{field}":"', f'"{field}":"x')]))
    assert import_file(traced().telemetry, path).unreadable == 1
