"""Runs the command line in this process, and reads what it wrote."""

from click.testing import CliRunner

from runspan.cli import main
from runspan.traces.documents import read_file


def runspan(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def spans_of(path):
    return read_file(path).spans


def imported(folder, *arguments, **options):
    """The spans that `runspan import` gives."""
    done = runspan("import", *arguments, "--otlp-json", folder / "out.json", **options)
    assert done.exit_code == 0, done.output
    return spans_of(folder / "out.json")
