"""The command line. Exit codes: 0 fine, 1 the job failed or found faults, 2 wrong usage."""

from __future__ import annotations

import importlib
import io
import logging
import sys

import click

from runspan._version import __version__
from runspan.cli.messages import Relay
from runspan.otel import variables

_MODULES = {
    "demo": "demo",
    "import": "import_",
    "exec": "exec_",
    "show": "show",
    "report": "report",
    "check": "check",
    "verify": "verify",
}


class _Commands(click.Group):
    """Loads only the command that is run. The SDK raises over some variables as it is loaded."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        _prepare_output()
        with variables.hidden("OTEL_PROPAGATORS"):
            module = importlib.import_module(f"runspan.cli.{_MODULES[cmd_name]}")
        command: click.Command = module.command
        return command


def _prepare_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    # The exporters log each retry at length. What they lose is reported once, with its count.
    logging.getLogger("opentelemetry").handlers = [logging.NullHandler()]
    logging.getLogger("runspan").handlers = [Relay()]


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="runspan")
def main() -> None:
    """OpenTelemetry tracing for AI agents."""
