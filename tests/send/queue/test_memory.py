"""What waits for a destination takes no more memory than its budget says."""

import gc
import socket
import threading
import tracemalloc
from contextlib import contextmanager

import pytest
from msgspec.structs import replace

import runspan
from runspan._send.queue.outbox import _clearing_frames

MIB = 2**20


@contextmanager
def measuring():
    """Gives a function that says how many bytes are held, while the collector stays away."""
    gc.disable()
    tracemalloc.start()
    try:
        yield lambda: tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_failed_requests_are_not_kept(protocol, monkeypatch):
    if protocol == "grpc":
        pytest.importorskip("grpc")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        privacy = runspan.Privacy(content=True)
        tel = runspan.connect("otlp", endpoint=url, privacy=privacy, on_error=id)
        for _ in range(200):
            tel.chat("m", input="A long question. " * 600).start().end()
        with measuring() as held:
            for _ in range(30):
                tel.flush(0.03)
            kept = held()
        assert tel.close(0).dropped >= 200
    assert kept < 16 * MIB  # A request is 2 MB, and one may be in the making.


def test_exception_that_the_application_is_handling_keeps_its_variables():
    def fail(order):
        raise KeyError

    try:
        fail("A-1")
    except KeyError as own:
        with pytest.raises(OSError), _clearing_frames():
            raise OSError from None
        assert own.__traceback__.tb_next.tb_frame.f_locals == {"order": "A-1"}


def test_full_buffer_of_a_sink_is_within_its_budget():
    pytest.importorskip("rfc8785")
    may_write = threading.Event()

    class Stalled(runspan.sinks.AuditLog):
        _batching = replace(runspan.sinks.AuditLog._batching, queue_bytes=2 * MIB)

        def _send(self, batch):
            may_write.wait()

    tel = runspan.Telemetry(sinks=[Stalled()], on_error=id)
    with tel.workflow("batch"), measuring() as held:
        for _ in range(3000):
            tel.tool("grade").start().end()
        full = held()
    may_write.set()
    assert tel.close().dropped > 0
    assert MIB < full < 2 * MIB
