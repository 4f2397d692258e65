"""Fuzzes one parser with atheris: `python tests/fuzz.py TARGET [libFuzzer options]`.

A parser may refuse its input. Anything else that it raises, or reports as a crash, is a finding.
"""

import contextlib
import io
import json
import random
import shutil
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["runspan"]):
    from runspan import Privacy, Ref, config, evaluators, sinks
    from runspan._read.traces.trace import in_memory
    from runspan.cli import waterfall
    from runspan.importers import FormatError, import_file
    from runspan.testing import capture

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from support.mutating import places

FIXTURES = Path(__file__).parent / "fixtures"
ODD = [None, True, -1, 0, 1.5, 2**64, 1e308, "", "0", "x", "\ud83e", [], [None], {}, {"type": []}]


def replayed(path):
    faults = []
    capturing = capture(privacy=Privacy(True, True), on_error=faults.append)
    with capturing as cap, contextlib.suppress(FormatError):
        import_file(cap.telemetry, path)
    assert not [fault for fault in faults if " failed with " in str(fault)], faults
    assert all(span.end_time >= span.start_time for span in cap.spans)
    encode_spans(cap.spans).SerializeToString()
    waterfall.draw(in_memory(cap.spans), file=io.StringIO())


def otlp(path):
    with contextlib.suppress(FormatError):
        for consumer in ("agentcore", "google", "xray"):
            evaluators.check(path, consumer)
        waterfall.draw(in_memory(evaluators.collect(path)), file=io.StringIO())


def token(path):
    with contextlib.suppress(ValueError):
        Ref.parse(path.read_text(encoding="utf-8")).headers()


TARGETS = {
    "streams": (replayed, "agents/*"),
    "traces": (replayed, "formats/[tr][re][ac]*"),
    "otlp": (otlp, "formats/*.otlp.json"),
    "audit": (sinks.verify, "formats/audit*"),
    "token": (token, "formats/token*"),
    "config": (config.preflight, "formats/config*"),
}


def mutate(data, most, seed):
    """Changed bytes seldom parse, so most mutations swap, drop or replace a JSON value."""
    draw = random.Random(seed)
    try:
        assert draw.random() < 0.8
        whole = data.startswith(b"{\n")
        records = [json.loads(line) for line in ([data] if whole else data.splitlines())]
        found = list(places(records))
        (holder, key), (other, other_key) = draw.choice(found), draw.choice(found)
        holder[key] = json.loads(json.dumps(draw.choice([other[other_key], draw.choice(ODD)])))
        if draw.random() < 0.2:
            del holder[key]
        return "\n".join(map(json.dumps, records)).encode()[:most]
    except (AssertionError, ValueError, IndexError, RecursionError):
        return atheris.Mutate(data, most)


if __name__ == "__main__":
    target, pattern = TARGETS[sys.argv[1]]
    corpus, scratch = Path(tempfile.mkdtemp()), Path(tempfile.mkdtemp(), "input")
    for seed_file in FIXTURES.glob(pattern):
        shutil.copy(seed_file, corpus)

    def run(data):
        scratch.write_bytes(data)
        target(scratch)

    atheris.Setup([sys.argv[0], str(corpus), *sys.argv[2:]], run, custom_mutator=mutate)
    atheris.Fuzz()
