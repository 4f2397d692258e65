"""The command line. Exit codes: 0 fine, 1 the job failed or found faults, 2 wrong usage."""

import io
import logging
import sys

import click

from runspan._version import __version__
from runspan.cli import check, demo, exec_, import_, show, verify
from runspan.cli.messages import Relay


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="runspan")
def main() -> None:
    """OpenTelemetry tracing for AI agents."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    # The exporters log each retry at length. What they lose is reported once, with its count.
    logging.getLogger("opentelemetry").handlers = [logging.NullHandler()]
    logging.getLogger("runspan").handlers = [Relay()]


for _module in (demo, import_, exec_, show, check, verify):
    main.add_command(_module.command)
