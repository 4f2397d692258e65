"""`runspan verify`."""

from __future__ import annotations

import click

from runspan._record.coding_agents.report import counted
from runspan._send.sinks import verify
from runspan._send.sinks.console import printable
from runspan.cli import messages


@click.command("verify")
@click.argument("path", metavar="FILE")
@click.option(
    "--head", metavar="HASH", help="The hash that the log follows, if it is a later part."
)
@click.option("--final-hash", metavar="HASH", help="The last hash, as it was kept elsewhere.")
def command(path: str, head: str | None, final_hash: str | None) -> None:
    """Verify an audit log's chain of hashes."""
    with messages.reading(path):
        found = verify(path, head=head, final_hash=final_hash)
    if not found:
        click.echo(printable(f"{path} is invalid at record {found.broken_at}: {found.reason}"))
        raise click.exceptions.Exit(1)
    if found.reason:
        messages.say(f"{path}: {found.reason}")
    records = counted(found.records_checked, "record")
    click.echo(printable(f"{path} is valid: {records}, final hash {found.final_hash}"))
