"""What instrumenting a framework adds per span, beside the other instrumentors."""

from contextlib import ExitStack
from importlib.util import find_spec

from benchmarks.instrumentors import PEERS
from benchmarks.measuring import Figure, Unavailable, interleaved
from benchmarks.worker import Worker


def added_per_span(size, framework, instrumentors, *, content):
    with ExitStack() as stack:
        workers = [
            Worker(stack, framework, name, content=content) for name in ("nothing", *instrumentors)
        ]
        plain, *times = interleaved(workers, size(61, 1))
    return [(time - plain) / worker.spans for time, worker in zip(times, workers[1:], strict=True)]


def _against_peers(framework):
    def row(size):
        if not find_spec("openinference"):
            raise Unavailable("needs benchmarks/requirements.txt")
        peers = size(PEERS[framework], PEERS[framework][:1])
        for content in size((False, True), (True,)):
            ours, *theirs = added_per_span(size, framework, ["runspan", *peers], content=content)
            lightest, name = min(zip(theirs, peers, strict=True))
            work = f"`{framework}` per span, content {'on' if content else 'off'} / `{name}`"
            yield Figure(work, ours, lightest, "µs")

    row.__name__ = framework
    return row


ROWS = list(map(_against_peers, PEERS))
