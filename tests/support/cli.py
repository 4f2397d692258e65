"""Runs the command line in this process, and reads what it wrote."""

from click.testing import CliRunner

from runspan import evaluators
from runspan.cli import main


def runspan(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def imported(folder, *arguments, **options):
    """The spans that `runspan import` gives."""
    done = runspan("import", *arguments, "--otlp-json", folder / "out.json", **options)
    assert done.exit_code == 0, done.output
    return evaluators.collect(folder / "out.json")
