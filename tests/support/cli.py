"""Runs the command line in this process, and reads what it wrote."""

import subprocess
import sys

from click.testing import CliRunner

from runspan._read.loading.documents import read_file
from runspan.cli import main


def runspan(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def spans_of(path):
    return read_file(path).spans


def imported(folder, *arguments, **options):
    """The spans that `runspan import` gives."""
    done = runspan("import", *arguments, "--otlp-json", folder / "out.json", **options)
    assert done.exit_code == 0, done.output
    return spans_of(folder / "out.json")


def in_a_process(*arguments):
    """Runs the command as users do, for what depends on the process's own end or state."""
    line = [sys.executable, "-m", "runspan", *map(str, arguments)]
    return subprocess.run(
        line, capture_output=True, encoding="utf-8", stdin=subprocess.DEVNULL, timeout=120
    )
