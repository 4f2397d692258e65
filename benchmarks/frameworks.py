"""What instrumenting a framework adds per span, beside the other instrumentors."""

import json
import subprocess
import sys
from importlib.util import find_spec

from benchmarks.instrumentors import PEERS
from benchmarks.measuring import Figure, Unavailable


def added_per_span(size, framework, names, *, content):
    job = {"framework": framework, "names": names, "content": content, "rounds": size(101, 1)}
    command = [sys.executable, "-m", "benchmarks.worker", json.dumps(job)]
    return json.loads(subprocess.check_output(command).splitlines()[-1])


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
