import io
import json
import os

import pytest
from support.scripted import support_run

from runspan._send.queue.items import Batching
from runspan.events import Phase
from runspan.sinks import ConsoleSink, FileSink


def records(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_run_is_written_with_its_turns_tokens_and_cost(tel, tmp_path):
    path = tmp_path / "new" / "trace.jsonl"
    tel.attach(FileSink(path))
    support_run(tel)
    tel.flush()
    lines = records(path)
    turns = [r["event"]["payload"]["number"] for r in lines if r["kind"] == "turn.started"]
    assert turns == [1, 2]
    assert lines[-1]["event"]["payload"]["total"] == {"input": 300, "output": 30, "cost": 0.03}
    assert {(r["version"], r["principal"]) for r in lines} == {(1, "u-17")}
    assert os.name != "posix" or path.stat().st_mode & 0o777 == 0o600


def test_bad_path_fails_at_construction(tmp_path):
    with pytest.raises(OSError):
        FileSink(tmp_path)


def test_flush_after_stop_returns_with_everything_delivered(tel, tmp_path):
    sink = FileSink(tmp_path / "trace")
    tel.attach(sink)
    support_run(tel)
    sink.stop()
    assert sink.flush()
    assert len(records(tmp_path / "trace")) == 18


def test_rotation_under_a_busy_timer_keeps_whole_lines_in_order(tel, tmp_path, monkeypatch):
    monkeypatch.setattr(FileSink, "_batching", Batching(items=100, delay_s=0.0001))
    path = tmp_path / "trace"
    tel.attach(FileSink(path, max_bytes=100_000))
    with tel.task("t"):
        for _ in range(3000):
            tel.note(Phase("p" * 200))
    tel.flush()
    numbers = [record["seq"] for record in records(tmp_path / "trace.1") + records(path)]
    assert numbers == list(range(numbers[0], 3002))
    assert max(file.stat().st_size for file in tmp_path.iterdir()) <= 100_000


def test_rotation_counts_from_the_size_on_disk_and_writes_a_large_batch_whole(tel, tmp_path):
    path = tmp_path / "trace"
    path.write_text("{}\n")
    tel.attach(FileSink(path, max_bytes=10))
    task = tel.task("t", parent=None).start()
    tel.flush()
    assert (records(tmp_path / "trace.1"), len(records(path))) == ([{}], 1)
    task.end()


def test_appending_after_a_torn_line_starts_a_new_one(tel, tmp_path):
    path = tmp_path / "trace"
    path.write_text('{"version":1,"se')
    tel.attach(FileSink(path))
    tel.task("t").start().end()
    tel.flush()
    assert [json.loads(line)["seq"] for line in path.read_text().splitlines()[1:]] == [0, 1]


@pytest.mark.parametrize("formatter", [None, lambda envelope: envelope.name])
def test_console_has_a_line_per_event_and_no_control_characters(tel, formatter):
    stream = io.StringIO()
    tel.attach(ConsoleSink(stream, formatter))
    tel.task("a\x1b[2J\n\x9b\u202e").start().end()
    tel.flush()
    lines = stream.getvalue().split("\n")
    assert len(lines) == 3
    assert all(map(str.isprintable, lines))


def test_console_is_json_on_stderr(tel, capsys):
    tel.attach(ConsoleSink())
    support_run(tel)
    tel.flush()
    last = json.loads(capsys.readouterr().err.splitlines()[-1])
    assert last["event"]["payload"]["total"]["input"] == 300


def test_line_that_another_writer_tears_later_costs_this_one_nothing(tel, tmp_path):
    tel.attach(FileSink(path := tmp_path / "trace"))
    tel.task("before").start().end()
    tel.flush()
    with path.open("a") as other:
        other.write('{"version":1,"se')
    tel.task("after").start().end()
    tel.flush()
    whole = [json.loads(line) for line in path.read_text().splitlines() if line.endswith("}")]
    assert [record["seq"] for record in whole] == [0, 1, 2, 3]
