"""The command line. Exit codes: 0 fine, 1 the job failed or found faults, 2 wrong usage."""

from __future__ import annotations

import gc
import importlib
import io
import logging
import os
import sys
from functools import partial
from typing import Any

import click

from runspan._core.conventions import variables
from runspan._version import __version__
from runspan.cli.messages import STUCK_THREADS, Relay

_MODULES = {
    "demo": "demo",
    "show": "show",
    "report": "report",
    "evaluate": "evaluate",
    "compare": "compare",
    "check": "check",
    "import": "import_",
    "exec": "exec_",
    "verify": "verify",
}
_OBJECTS_PER_COLLECTION = 50_000


class _Commands(click.Group):
    """Loads only the command that is run."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Runs the command, and exits at once if Python would wait for a stuck thread."""
        state: dict[str, Any] = {}
        try:
            return super().__call__(*args, obj=state, **kwargs)
        except SystemExit as ending:
            if state.get(STUCK_THREADS) and isinstance(ending.code, int):
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(ending.code)
            raise

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        _prepare_output()
        _drop_fatal_variable()
        module = importlib.import_module(f"runspan.cli.{_MODULES[cmd_name]}")
        command: click.Command = module.command
        return command


def _drop_fatal_variable() -> None:
    """Unsets a bad value of the one variable that keeps the SDK from being imported."""
    if variables.read(name := "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT") is None:
        os.environ.pop(name, None)


def _prepare_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    # The SDK warns of variables that it cannot use, which we have said already.
    logging.getLogger("opentelemetry").handlers = [logging.NullHandler()]
    logging.getLogger("runspan").handlers = [Relay()]


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="runspan")
@click.pass_context
def main(context: click.Context) -> None:
    """OpenTelemetry tracing for AI agents."""
    # A line of a file becomes thousands of objects with no cycles, which are freed all the same.
    context.call_on_close(partial(gc.set_threshold, *gc.get_threshold()))
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
