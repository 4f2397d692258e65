"""What each tracer adds to one run of an agent: CPU on the application's thread, all CPU, bytes.

    python -m pip install . -r benchmarks/requirements.txt
    python -m benchmarks.per_run openai_agents  # or langgraph, pydantic_ai, openai
    python -m benchmarks.per_run openai --tracers otel runspan runspan@../other/src

Each tracer gets its own process and its documented set-up, exporter included. The processes take
turns, and each figure is the median difference from an untraced process in the same round. The
model is the real `openai` client on a scripted transport. Every run has fresh text, ten tools and
messages of 2 to 5 kB. A flush of spans follows each sample, and no export of metrics does.

Linux only. It restarts itself under `unshare -rn`, so that only its own receiver can be reached.
"""

import argparse
import gc
import importlib
import json
import os
import random
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from http.server import ThreadingHTTPServer
from multiprocessing import get_context
from statistics import median

from benchmarks.per_run.applications import FRAMEWORKS
from benchmarks.per_run.model import pooled, replies, results, script
from benchmarks.per_run.receiver import Receiver
from benchmarks.per_run.tracers import TRACERS

# name: (model calls, chunks, runs in a sample)
RUNS = {"short": (2, 0, 5), "long": (20, 0, 1), "stream": (1, 1000, 1)}
QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "TRACELOOP_TELEMETRY": "false",
    "LANGFUSE_MEDIA_UPLOAD_ENABLED": "false",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_OPENAI_TCP_KEEPALIVE": "0",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "OTEL_METRIC_EXPORT_INTERVAL": "3600000",
    "NO_PROXY": "127.0.0.1",
    "PYTHONHASHSEED": "0",
}


def set_up(framework, tracer, url):
    name, _, source = tracer.partition("@")
    sys.path[:0] = [source] if source else []
    os.environ["LANGSMITH_ENDPOINT"] = url
    if framework == "openai_agents":
        importlib.import_module("agents").set_trace_processors([])  # no uploads to OpenAI
    (function, options, _), callbacks = TRACERS[name], []
    flush = function(framework, url, callbacks, **options)
    return FRAMEWORKS[framework][0](callbacks), flush


def work(framework, tracer, url, pipe):
    def sample(kind, seed):
        (calls, chunks, runs), rng = RUNS[kind], random.Random(seed)
        questions = [script(rng, FRAMEWORKS[framework][1], calls, chunks) for _ in range(runs)]
        gc.collect()
        total, own = time.process_time(), time.thread_time() + pooled[0]
        for question in questions:
            run(question, chunks)
        own = time.thread_time() + pooled[0] - own
        flush()
        assert not replies and not results
        return {"own": own * 1e3 / runs, "total": (time.process_time() - total) * 1e3 / runs}

    sys.stdout = sys.stderr
    try:
        run, flush = set_up(framework, tracer, url)
        sample("short", -1)
        gc.collect()
        gc.freeze()  # Or collections of imported modules land at random in the timings.
        while True:
            pipe.send(sample(*pipe.recv()))
    except Exception:
        print(f"{tracer} failed:", traceback.format_exc())
        pipe.send(None)


def measure(framework, tracers, kinds, rounds):
    for module in (
        "openai.resources.chat",
        "openai.resources.responses",
        *FRAMEWORKS[framework][2],
    ):
        importlib.import_module(module)
    forking, workers = get_context("fork"), {}
    for tracer in tracers:
        server, (ours, theirs) = ThreadingHTTPServer(("127.0.0.1", 0), Receiver), forking.Pipe()
        server.seen, url = Counter(), f"http://127.0.0.1:{server.server_port}"
        process = forking.Process(target=work, args=(framework, tracer, url, theirs), daemon=True)
        process.start()
        workers[tracer] = server, ours, process
    for server, *_ in workers.values():
        threading.Thread(target=server.serve_forever, daemon=True).start()
    samples = {kind: {tracer: [] for tracer in tracers} for kind in kinds}
    try:
        for number, kind in enumerate(kinds):
            for turn in range(rounds + 1):  # The first only warms up.
                for tracer in random.sample(list(workers), len(workers)):
                    server, pipe, _ = workers[tracer]
                    server.seen.clear()
                    pipe.send((kind, number * 10**6 + turn))
                    if (times := pipe.recv()) is None:
                        del workers[tracer]
                    elif turn:
                        counts = {
                            key: server.seen[key] / RUNS[kind][2]
                            for key in ("bytes", "wire", "spans")
                        }
                        samples[kind][tracer].append(times | counts)
    finally:
        for *_, process in workers.values():
            process.kill()
    return {kind: {tracer: found[tracer] for tracer in workers} for kind, found in samples.items()}


def added(samples, base, key):
    """The median difference, and half the width of its 90% interval."""
    differences = [ours[key] - theirs[key] for ours, theirs in zip(samples, base, strict=True)]
    rng = random.Random(0)
    medians = sorted(median(rng.choices(differences, k=len(differences))) for _ in range(400))
    return median(differences), (medians[379] - medians[20]) / 2


def show(framework, kind, found):
    base, rows, width = found["none"], {}, max(map(len, found)) + 2
    untraced = median(s["own"] for s in base)
    print(f"\n{framework}, {kind}: {untraced:.1f} ms untraced. Added to each run:")
    print(f"{'tracer':{width}}  own thread, ms       total, ms  spans      kB  kB sent")
    for tracer, samples in found.items():
        if tracer != "none":
            own, total = added(samples, base, "own"), added(samples, base, "total")
            spans, size, wire = (
                median(s[key] for s in samples) for key in ("spans", "bytes", "wire")
            )
            rows[tracer] = own[0], total[0], size, TRACERS[tracer.partition("@")[0]][2]
            times = "".join(f"{f'{ms:.2f} ±{noise:.2f}':>16}" for ms, noise in (own, total))
            print(f"{tracer:{width}}{times}{spans:7.0f}{size / 1e3:8.1f}{wire / 1e3:9.1f}")
    # A peer that sent nothing, or that does not see the framework, is no yardstick.
    blind = "openllmetry" if framework == "pydantic_ai" else "runspan"
    peers = {t: row for t, row in rows.items() if row[2] and not t.startswith(("runspan", blind))}
    for tracer, row in rows.items():
        alike = {name: peer for name, peer in peers.items() if peer[3] == row[3]}
        if tracer.startswith("runspan") and alike:
            ratios = []
            for column, what in enumerate(("own thread", "total", "bytes")):
                least, name = min((peer[column], name) for name, peer in alike.items())
                ratios.append(
                    f"{what} {row[column] / least:.2f}x {name}"
                    if least > 0
                    else f"{what} is lost in noise"
                )
            print(f"{tracer} / the lightest peer: {'; '.join(ratios)}")


def isolate():
    if not os.environ.get("PER_RUN_IS_ISOLATED"):
        kept = {
            key: value for key, value in os.environ.items() if key in ("PATH", "HOME", "PYTHONPATH")
        }
        command = [
            "unshare",
            "-rn",
            "sh",
            "-c",
            'ip link set lo up && exec "$@"',
            "sh",
            sys.executable,
            "-m",
            "benchmarks.per_run",
            *sys.argv[1:],
        ]
        os.execvpe("unshare", command, kept | QUIET | {"PER_RUN_IS_ISOLATED": "1"})


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("framework", choices=FRAMEWORKS)
    parser.add_argument("--tracers", nargs="+", default=list(TRACERS)[1:], help=" ".join(TRACERS))
    parser.add_argument("--runs", nargs="+", choices=RUNS, help="only `openai` has a stream")
    parser.add_argument("--rounds", type=int, default=25)
    parser.add_argument("--json", type=os.path.abspath, help="a file for the raw samples")
    args = parser.parse_args()
    isolate()
    kinds = args.runs or [kind for kind in RUNS if kind != "stream" or args.framework == "openai"]
    tracers = [
        f"{t}@{os.path.abspath(path)}" if path else t
        for t, _, path in (t.partition("@") for t in args.tracers)
    ]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # Some tracers leave files where they run.
        samples = measure(args.framework, ["none", *tracers], kinds, args.rounds)
    for kind, found in samples.items():
        show(args.framework, kind, found)
    if args.json:
        with open(args.json, "w") as file:
            json.dump(samples, file)


if __name__ == "__main__":
    main()
