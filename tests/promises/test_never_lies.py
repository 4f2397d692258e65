"""Under faults of the machine and the network, what is lost is counted and files still open."""

import itertools
import json
import os
import re
import subprocess
import sys
import time

import pytest
from support.cli import spans_of
from support.needs import forks, python
from support.receivers import Reply, eventually
from support.scripted import support_run

from runspan import Telemetry, export
from runspan.importers import import_file
from runspan.sinks import verify

WRITER = """
import os, sys
from runspan import Telemetry, export, sinks
os.chdir(sys.argv[1])
faults = []
provider = export.provider("file", path="spans", on_error=faults.append)
files = [sinks.FileSink("trace"), sinks.AuditLog("audit")]
tel = Telemetry(provider, sinks=files, on_error=lambda fault: None)
def run():
    with tel.dispatch("a"), tel.tool("t"):
        pass
"""


def lost(faults):
    return sum(int(re.match(r"\d+", str(fault))[0]) for fault in faults)


@pytest.fixture
def sending(http):
    faults = []
    provider = export.provider(endpoint=http.url, timeout_s=2, on_error=faults.append)
    with Telemetry(provider) as tel:
        yield tel, faults
    provider.shutdown()


def test_receiver_that_stops_and_restarts_in_mid_run(http, sending):
    tel, faults = sending
    with tel.workflow("long"):
        support_run(tel)
        assert tel.flush()
        http.stop()
        support_run(tel)
        assert not tel.flush(0.5)
        http.start()
        support_run(tel)
    assert tel.flush(60)
    assert (len(http.spans), faults) == (28, [])


def test_receiver_that_throttles(http, sending):
    tel, faults = sending
    http.replies.append(Reply(503))
    support_run(tel)
    assert tel.flush(60)
    http.answer = lambda request: Reply(429)
    support_run(tel)
    assert not tel.flush(0.5)
    http.answer = lambda request: Reply()
    assert tel.flush(60)
    assert (len(http.spans), faults) == (18, [])


def test_receiver_that_stalls_until_the_queue_overflows(http, release, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_MAX_QUEUE_SIZE", "1000")
    faults, http.answer = [], lambda request: release.wait() and Reply()
    provider = export.provider(endpoint=http.url, timeout_s=60, on_error=faults.append)
    with Telemetry(provider) as tel:
        for _ in range(400):
            support_run(tel)
        assert not tel.flush(0.1)
        release.set()
    provider.shutdown()
    assert 0 < tel.stats().dropped == 3600 - len(http.spans)
    assert faults


@pytest.mark.skipif(os.name != "posix", reason="needs a file size limit")
def test_full_disk_costs_counted_events_and_writing_goes_on_after(tmp_path):
    code = """
import json, resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
most = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
for limit in (most, 50_000, most):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, most))
    for _ in range(20):
        run(), run(), tel.flush()
stats = tel.close().sinks
print(json.dumps([stats["file"].dropped, stats["audit"].dropped, list(map(str, faults))]))
"""
    from_trace, from_audit, faults = json.loads(python(tmp_path, code=WRITER + code).stdout)
    assert min(from_trace, from_audit, lost(faults)) > 0
    events = [json.loads(line) for line in (tmp_path / "trace").read_bytes().splitlines()]
    assert (len(events) + from_trace, len(spans_of(tmp_path / "spans")) + lost(faults)) == (
        480,
        240,
    )
    records = [json.loads(line) for line in (tmp_path / "audit").read_bytes().splitlines()[1:]]
    assert sum(r["payload"]["count"] for r in records if r["kind"] == "gap") == from_audit
    assert verify(tmp_path / "audit")


def test_files_open_after_their_writer_is_killed(tmp_path, traced):
    files = [tmp_path / name for name in ("trace", "audit", "spans")]
    with subprocess.Popen([sys.executable, "-c", WRITER + "while True: run()", tmp_path]) as writer:
        eventually(lambda: all(file.exists() and file.stat().st_size > 50_000 for file in files))
        writer.kill()
    assert import_file((cap := traced()).telemetry, files[0]).records > 50
    assert min(len(cap.spans), verify(files[1]).records_checked, len(spans_of(files[2]))) > 25
    assert python(tmp_path, code=WRITER + "run()").returncode == 0
    assert verify(files[1]).reason is None


@forks
def test_forks_under_load_neither_hang_nor_repeat_an_event(tmp_path):
    code = """
import threading
def load():
    for _ in range(300):
        run()
threads = [threading.Thread(target=load) for _ in range(3)]
for thread in threads:
    thread.start()
for _ in range(15):
    if not os.fork():
        tel.task("child").start().end()
        os._exit(0 if tel.flush(60) else 1)
    assert os.wait()[1] == 0
for thread in threads:
    thread.join()
print(tel.close(60).sinks["file"].delivered)
"""
    done = python(tmp_path, code=WRITER + code)
    assert done.returncode == 0, done.stderr
    written = filter(None, (tmp_path / "trace").read_bytes().splitlines())
    events = list(map(json.loads, written))
    assert len({(e["span_id"], e["kind"]) for e in events}) == len(events) == int(done.stdout) + 30
    spans = spans_of(tmp_path / "spans")
    assert len({span.context.span_id for span in spans}) == len(spans)
    assert sum(span.name == "task child" for span in spans) == 15
    assert verify(tmp_path / "audit")


@pytest.mark.parametrize("step_s", [-3600, 3600])
def test_step_of_the_clock_changes_no_duration(cap, tel, monkeypatch, step_s):
    monkeypatch.setattr(time, "time_ns", itertools.count(time.time_ns(), step_s * 10**9).__next__)
    support_run(tel)
    root = cap.spans[-1]
    assert root.end_time - root.start_time < 600 * 10**9
    for span in cap.spans:
        assert root.start_time <= span.start_time <= span.end_time <= root.end_time
    times = [envelope.time_ns for envelope in cap.envelopes]
    assert times == sorted(times)
