"""`runspan check`."""

from __future__ import annotations

from itertools import groupby
from typing import Any

import click
import msgspec

from runspan._read.evaluators.checking import check
from runspan._read.evaluators.consumers import CONSUMERS
from runspan._record.coding_agents.report import counted
from runspan._send.sinks.console import printable
from runspan.cli import messages


@click.command("check")
@click.argument("path", metavar="FILE")
@click.option("--for", "consumer", type=click.Choice(CONSUMERS), help="Add this consumer's needs.")
@click.option("--json", "as_json", is_flag=True, help="Print the findings as data.")
def command(path: str, consumer: Any, as_json: bool) -> None:
    """Check anyone's OTLP/JSON against the GenAI conventions."""
    with messages.reading(path):
        problems = check("/dev/stdin" if path == "-" else path, consumer)
    if as_json:
        click.echo(printable(msgspec.json.encode({"version": 1, "findings": problems}).decode()))
    else:
        for (name, span_id), found in groupby(problems, lambda p: (p.span, p.span_id)):
            click.secho(printable(f"{name:.100} ({span_id})" if span_id else path), bold=True)
            for problem in found:
                click.echo(printable(f"  {problem.code}: {problem.message}"))
                click.echo(f"    remedy: {problem.remedy}")
        click.echo(counted(len(problems), "finding") if problems else "No findings.")
    raise click.exceptions.Exit(int(bool(problems)))
