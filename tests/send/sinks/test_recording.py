import json

import pytest
from support.scripted import ANSWER, support_run

from runspan.importers import import_file
from runspan.sinks import Recording


def test_recording_has_a_snapshot_events_and_the_tree(tel):
    tel.attach(recording := Recording())
    with tel.workflow("outer") as outer:
        support_run(tel)
        outer.record(output=ANSWER)
    document = recording.to_dict()
    assert document["snapshot"]["usage"] == {"input": 300, "output": 30, "cost": 0.03}
    assert ANSWER in document["snapshot"]["state"]["text"]
    assert document["structure"][0]["children"][0]["name"] == "support"
    assert (len(document["events"]), document["dropped_events"]) == (20, 0)


@pytest.mark.parametrize(
    ("options", "kept"), [({}, 18), ({"max_events": 10}, 10), ({"detail": "lean"}, 0)]
)
def test_tree_replays_however_many_events_were_kept(traced, cap, tel, tmp_path, options, kept):
    tel.attach(recording := Recording(**options))
    support_run(tel)
    recording.save(tmp_path / "run.json")
    document = json.loads((tmp_path / "run.json").read_bytes())
    assert len(document["events"]) == kept
    assert (
        document["dropped_events"] == document["first_retained_index"] == (8 if kept == 10 else 0)
    )
    replay = traced()
    import_file(replay.telemetry, tmp_path / "run.json")
    assert (replay.tree(), replay.total("gen_ai.usage.input_tokens")) == (cap.tree(), 300)


def test_vector_reached_by_three_paths_gives_three_summaries(tel):
    tel.attach(recording := Recording())
    hit = {"embedding": [0.03125] * 1024}
    tel.tool("t").start().end(output={"a": hit, "b": [hit], "embeddings": [hit["embedding"]]})
    text = recording.to_dict()["events"][1]["event"]["payload"]["output"]["text"]
    assert (text.count('{"dims":1024,"norm":1.0}'), "0.03125" in text) == (3, False)
    assert hit == {"embedding": [0.03125] * 1024}
