"""Options that both the reading commands and the sending ones take."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

from runspan._read.loading.formats import FORMATS

F = TypeVar("F", bound=Callable[..., Any])

PRICES = click.option("--prices", is_flag=True, help="Estimate costs that were not reported.")
FORMAT = click.option(
    "--format", type=click.Choice(list(FORMATS)), metavar="NAME", help="Do not guess the format."
)


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """One decorator for several options, which `--help` lists in this order."""

    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate
