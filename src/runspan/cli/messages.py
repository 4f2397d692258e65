"""What commands say on stderr. Text from a file or a server stays text."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import click

from runspan._send.sinks.console import printable

# A command sets this in its context's `obj` if it leaves threads behind that may never end.
STUCK_THREADS = "stuck_threads"


def say(text: object) -> None:
    click.echo(f"runspan: {printable(str(text))}", err=True)


def fail(text: object) -> NoReturn:
    say(text)
    raise click.exceptions.Exit(1)


def cause_of(error: Exception) -> str:
    return (error.strerror if isinstance(error, OSError) else None) or str(error)


@contextmanager
def reading(name: object) -> Iterator[None]:
    """A block in which a failure to read or write `name` ends the command, with one line."""
    try:
        yield
    except (OSError, ValueError, ImportError) as error:
        fail(f"{name}: {cause_of(error)}")


class Relay(logging.Handler):
    """Says each logged message once."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._said:
            self._said.add(message)
            say(message)
