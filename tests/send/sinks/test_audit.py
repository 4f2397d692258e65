import hashlib
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import rfc8785
from support.cli import runspan
from support.scripted import QUESTION, support_run

from runspan.sinks import AuditLog, verify


def hash_of(record):
    return hashlib.sha256(rfc8785.dumps({k: record[k] for k in record if k != "hash"})).hexdigest()


@pytest.fixture
def log(tel):
    made = AuditLog()
    tel.attach(made)
    return made


def test_chain_follows_the_documented_recipe(tel, log):
    support_run(tel)
    tel.task("é", attributes={"big": 2**60, "small": 1e-7, "nan": float("nan")}).start().end()
    records, previous = log.bundle()["records"], "0" * 64
    for seq, record in enumerate(records):
        assert (record["seq"], record["prev_hash"]) == (seq, previous)
        assert record["hash"] == (previous := hash_of(record))
    assert [r["payload"]["agent"] for r in records if r["kind"] == "genesis"] == ["support", "é"]
    assert records[18]["payload"]["payload"]["total"] == {"input": 300, "output": 30, "cost": 0.03}
    assert records[18]["meta"]["principal"] == "u-17"


@pytest.mark.parametrize("payload", ["bounded", "verbatim"])
def test_only_a_verbatim_log_has_content(tel, payload):
    tel.attach(log := AuditLog(payload=payload))
    support_run(tel)
    assert (QUESTION in json.dumps(log.bundle())) == (payload == "verbatim")


def test_log_is_never_sampled(traced):
    support_run(traced(sample_rate=0, sinks=[log := AuditLog()]).telemetry)
    assert verify(log.bundle()).records_checked == 19


def test_drained_segments_verify_only_whole_and_in_order(tel, log):
    segments = [support_run(tel) and log.drain() for _ in range(3)]
    tel.close()
    assert log.bundle()["records"] == []
    assert verify(segments).records_checked == 57
    assert verify([segments[0], segments[2]]).broken_at == 19
    assert not verify(segments[1])
    assert verify(segments[1], head=segments[0]["final_hash"])


def relabelled(lines):
    header, *records = lines[:1] + lines[20:]
    for seq, record in enumerate(records):
        record["seq"] = seq
    return [header, *records]


TAMPERINGS = {
    "edited": (lambda ls: [*ls[:5], ls[5] | {"kind": "x"}, *ls[6:]], 4),
    "identity edited": (lambda ls: [*ls[:5], ls[5] | {"meta": {"principal": "x"}}, *ls[6:]], 4),
    "field added": (lambda ls: [*ls[:5], ls[5] | {"note": 1}, *ls[6:]], 4),
    "inserted": (lambda ls: [*ls[:5], ls[4], *ls[5:]], 4),
    "removed": (lambda ls: ls[:5] + ls[6:], 4),
    "reordered": (lambda ls: [*ls[:5], ls[6], ls[5], *ls[7:]], 4),
    "middle run missing": (lambda ls: ls[:20] + ls[39:], 19),
    "unknown format": (lambda ls: [ls[0] | {"format": "runspan.audit/2"}, *ls[1:]], 0),
    "head missing": (lambda ls: ls[:1] + ls[20:], 0),
    "head missing and relabelled": (relabelled, 0),
}


@pytest.fixture
def path(tel, tmp_path):
    tel.attach(AuditLog(tmp_path / "audit"))
    for _ in range(3):
        support_run(tel)
    tel.close()
    return tmp_path / "audit"


@pytest.mark.parametrize("tampering", TAMPERINGS)
def test_verify_names_the_record_that_was_tampered_with(path, tampering):
    assert runspan("verify", path).exit_code == 0
    change, broken_at = TAMPERINGS[tampering]
    lines = change([json.loads(line) for line in path.read_bytes().splitlines()])
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    done = runspan("verify", path)
    assert (done.exit_code, verify(path).broken_at) == (1, broken_at)
    assert f"record {broken_at}" in done.output


def test_cut_tail_shows_only_against_a_hash_kept_elsewhere(path):
    final = verify(path).final_hash
    assert runspan("verify", path, "--final-hash", final).exit_code == 0
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))
    assert verify(path)
    assert runspan("verify", path, "--final-hash", final).exit_code == 1


def test_torn_file_verifies_and_is_continued_with_a_gap(traced, path):
    path.write_bytes(path.read_bytes()[:-30])
    assert "torn" in verify(path).reason
    support_run(traced(sinks=[log := AuditLog(path)]).telemetry)
    assert log.bundle()["records"][56]["kind"] == "gap"
    assert verify(path).records_checked == 76


@pytest.mark.usefixtures("one_batch")
def test_lost_events_leave_a_gap_with_their_count(cap, tel, log, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(log._store, "append", lambda records: 1 / 0)
        support_run(tel)
        assert not tel.flush()
    support_run(tel)
    first = log.bundle()["records"][0]
    assert (first["kind"], first["payload"]) == ("gap", {"count": 18})
    assert "18 events did not reach" in cap.reported()[0]


@pytest.mark.skipif(os.name != "posix", reason="needs flock")
def test_writers_of_one_file_keep_one_chain(traced, tmp_path):
    def write(tel):
        for _ in range(50):
            tel.task("t").start().end()
            tel.flush()

    path = tmp_path / "audit"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, [traced(sinks=[AuditLog(path)]).telemetry for _ in range(4)]))
    assert verify(path).records_checked == 600


def test_log_that_is_rotated_away_is_begun_anew_and_both_verify(tel, tmp_path):
    tel.attach(AuditLog(path := tmp_path / "audit"))
    for name in ("first", "second"):
        tel.task(name).start().end()
        tel.flush()
        path.rename(tmp_path / name)
    assert [verify(tmp_path / name).records_checked for name in ("first", "second")] == [3, 3]
