"""`runspan show`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import msgspec
from opentelemetry.sdk.trace import ReadableSpan

from runspan.cli import import_, messages, output_files, outputs, transcript, waterfall
from runspan.cli.session import opened
from runspan.engine.prices import Prices
from runspan.sinks.console import printable
from runspan.traces import accounts, rows, summary
from runspan.traces.rows import Row


@click.command("show")
@click.argument("path", metavar="FILE", type=click.Path(path_type=Path))
@import_.FORMAT
@click.option("--failed", is_flag=True, help="Only what failed, and the spans above it.")
@click.option("--depth", type=click.IntRange(min=1), help="At most this many levels.")
@click.option("--no-fold", is_flag=True, help="Draw every one of many alike siblings.")
@click.option("--content", is_flag=True, help="Show a session's prompts, answers and errors.")
@click.option("--json", "as_json", is_flag=True, help="Print the spans and the summary as data.")
@click.option("--tool-content", is_flag=True, help="Show a session's tool arguments and results.")
@click.option("--pii", is_flag=True, help="Also redact e-mail addresses, cards and the like.")
@click.option("--conversation", is_flag=True, help="Print what was said, not the waterfall.")
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="OUT",
    help="Write one self-contained page.",
)
@outputs.PRICES
def command(
    path: Path,
    *,
    format: str | None,
    failed: bool,
    depth: int | None,
    no_fold: bool,
    content: bool,
    as_json: bool,
    tool_content: bool,
    pii: bool,
    conversation: bool,
    html: Path | None,
    prices: bool,
) -> None:
    """Draw a coding agent's file, a runspan trace, or anyone's saved spans as a waterfall."""
    if html is not None:
        output_files.refuse_to_destroy(html, [path])
    shows_values = html is not None or conversation
    chosen = outputs.Outputs(
        content=content or (conversation and html is None),
        # The waterfall has only what a failed tool printed, which is an error's message.
        tool_content=tool_content or (content and not shows_values),
        pii=pii,
        prices=prices,
        local=True,
    )
    spans = _spans_in(path, format, chosen)
    found = accounts.of_spans(spans, Prices() if prices else None)
    shown = rows.chosen(found, failed, depth)
    if html is not None:
        _write_page(html, shown or found, spans, title=path.name)
    elif as_json:
        document = {"version": 1, "spans": list(map(_as_data, shown)), "summary": summary.of(found)}
        click.echo(printable(msgspec.json.encode(document).decode()))
    elif conversation:
        transcript.draw(shown, spans)
    else:
        waterfall.draw(found, failed=failed, depth=depth, fold=not no_fold)


def _spans_in(path: Path, format: str | None, chosen: outputs.Outputs) -> Sequence[ReadableSpan]:
    """Nothing leaves the machine, whatever the `OTEL_*` variables say."""
    found, _ = import_.inputs([path])
    with opened(chosen) as session:
        complete = import_.read_all(session, found, format, quiet=True)
    spans = session.drawn.get_finished_spans()
    if not spans:
        if complete:
            messages.say(f"{path}: it has no run")
        raise click.exceptions.Exit(1)
    return spans


def _write_page(out: Path, shown: list[Row], spans: Sequence[ReadableSpan], *, title: str) -> None:
    from runspan.traces import page  # It loads jinja2.

    with output_files.replacing(out) as file:
        file.append(page.render(shown, spans, title).encode(errors="replace") + b"\n")
    messages.say(f"wrote {out}")


def _as_data(row: Row) -> dict[str, Any]:
    totals = {}
    if (usage := row.usage) is not None:
        totals = {"input_tokens": usage.input, "output_tokens": usage.output, "cost": usage.cost}
    fields: dict[str, Any] = msgspec.to_builtins(row)
    return fields | {name: value for name, value in totals.items() if value is not None}
