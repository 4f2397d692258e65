"""An output to a file loses nothing to an application that is merely faster than it."""

import threading

import pytest
from msgspec.structs import replace

import runspan
from runspan import sinks

CALLS = 1500


def with_small_buffer(sink, *, room_wait_s):
    assert sink._batching.room_wait_s
    batching = replace(sink._batching, queue_bytes=50_000, room_wait_s=room_wait_s)
    return type(sink.__name__, (sink,), {"_batching": batching})


def call_tools(tel, count):
    for _ in range(count):
        tel.tool("grade").start().end()


@pytest.mark.parametrize("threads", [1, 6])
@pytest.mark.parametrize("sink", [sinks.FileSink, sinks.AuditLog])
def test_burst_of_many_buffers_is_written_whole(tmp_path, sink, threads):
    if sink is sinks.AuditLog:
        pytest.importorskip("rfc8785")
    path = tmp_path / "events"
    tel = runspan.Telemetry(sinks=[with_small_buffer(sink, room_wait_s=30)(path)])
    workers = [
        threading.Thread(target=call_tools, args=(tel, CALLS // threads)) for _ in range(threads)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert tel.close(60).ok
    assert path.read_text().count('"tool.ended"') == CALLS


def test_burst_of_many_queues_of_spans_is_written_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_MAX_QUEUE_SIZE", "10")
    monkeypatch.setattr("runspan._send.otlp.json_file.FileTransport.room_wait_s", 30)
    tel = runspan.connect("file", path=(path := tmp_path / "spans"))
    call_tools(tel, CALLS)
    assert tel.close(60).ok
    assert path.read_text().count('"execute_tool grade"') == CALLS


def test_stuck_disk_is_waited_for_only_once(tmp_path):
    """To wait for each event would take far longer than the test may."""
    may_write = threading.Event()

    class Stuck(with_small_buffer(sinks.FileSink, room_wait_s=0.5)):
        def _send(self, batch):
            may_write.wait()
            super()._send(batch)

    tel = runspan.Telemetry(sinks=[Stuck(path := tmp_path / "events")], on_error=id)
    call_tools(tel, CALLS)
    may_write.set()
    dropped = tel.close().dropped
    assert 0 < dropped == 2 * CALLS - len(path.read_text().splitlines())
