"""`runspan show`."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import msgspec
from msgspec.structs import replace

from runspan._core.privacy.policy import Privacy
from runspan._read.loading.trace_gate import TraceGate
from runspan._read.loading.whole_spans import EVERYTHING
from runspan._read.traces import rows, summary
from runspan._read.traces.rows import Row
from runspan._read.traces.saved import readable
from runspan._read.traces.trace import Trace
from runspan._send.otlp.json_file import as_lines
from runspan._send.sinks.console import printable
from runspan.cli import flags, inputs, messages, output_files, pages, transcript, waterfall


@click.command("show")
@click.option("--run", "run_id", metavar="ID", help="Only the run whose id or trace id starts so.")
@click.option("--failed", is_flag=True, help="Only what failed, and the spans above it.")
@click.option("--depth", type=click.IntRange(min=1), help="At most this many levels.")
@click.option("--no-fold", is_flag=True, help="Draw every one of many alike siblings.")
@click.option("--content", is_flag=True, help="Show a session's prompts, answers and errors.")
@click.option("--tool-content", is_flag=True, help="Show a session's tool arguments and results.")
@click.option("--pii", is_flag=True, help="Also redact e-mail addresses, cards and the like.")
@click.option("--conversation", is_flag=True, help="Print what was said, not the waterfall.")
@click.option("--json", "as_json", is_flag=True, help="Print the spans and the summary as data.")
@click.option(
    "--otlp-json",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    metavar="OUT",
    help="Save the chosen runs with their scores.",
)
@pages.HTML
@flags.PRICES
@inputs.options
def command(
    *,
    run_id: str | None,
    failed: bool,
    depth: int | None,
    no_fold: bool,
    content: bool,
    tool_content: bool,
    pii: bool,
    conversation: bool,
    as_json: bool,
    otlp_json: Path | None,
    html: Path | None,
    prices: bool,
    **given: Any,
) -> None:
    """Draw saved runs as a waterfall, as a conversation or as a page."""
    source = inputs.Inputs.of(given)
    if otlp_json is not None:
        if html or as_json or conversation:
            raise click.UsageError("--otlp-json cannot go with --html, --json or --conversation")
        output_files.refuse_to_destroy(otlp_json, "spans", source.paths)
    if html is not None:
        output_files.refuse_to_destroy(html, "page", source.paths)
    # The waterfall has only what a failed tool printed, which is an error's message.
    shows_tools = tool_content or (content and not (html or otlp_json or conversation))
    of_sessions = Privacy(
        content=content or (conversation and html is None) or None,
        tool_content=shows_tools or None,
        failed_tool_content=tool_content,
        pii=pii,
        conversation_id="hashed" if otlp_json else "raw",
    )
    found = _chosen(source, run_id, privacy=of_sessions, prices=prices, but=html or otlp_json)
    if html is not None:
        found = map(pages.Limit("--since, --session or --run").admit, found)
    # A trace holds only what its writer let out, but that may have let out a credential.
    found = map(TraceGate(dataclasses.replace(EVERYTHING, pii=pii), "tracer").admit, found)
    if otlp_json is not None:
        _save(found, otlp_json, failed=failed)
        return
    traces = list(found)
    if html is not None:
        from runspan._read import page  # It loads jinja2.

        filters = {"--run": run_id, "--failed": failed, "--depth": depth}
        view = page.View(
            failed=failed,
            depth=depth,
            content=content,
            tool_content=tool_content,
            prices=prices,
            in_files={}
            if content and tool_content
            else page.switches_by_span(_whole(source, traces)),
            filters=[*source.choosing_options, *filter(filters.get, filters)],
        )
        pages.write(html, page.of_runs(traces, view, source.title))
    elif as_json:
        shown = [
            _as_data(row) for trace in traces for row in rows.chosen(trace.rows, failed, depth)
        ]
        document = {"version": 1, "spans": shown, "summary": summary.of(traces)}
        click.echo(printable(msgspec.json.encode(document).decode()))
    elif conversation:
        transcript.draw(traces, failed=failed, depth=depth)
    else:
        waterfall.draw(traces, failed=failed, depth=depth, fold=not no_fold)


def _chosen(source: inputs.Inputs, run_id: str | None, **wanted: Any) -> Iterator[Trace]:
    """Yields the chosen traces. It ends the command if there is none, or `run_id` fits several."""
    first = None
    for trace in source.load_all(**wanted).traces():
        if source.choice.takes(trace) and (run_id is None or trace.is_called(run_id)):
            if first is not None and run_id is not None:
                messages.fail(f"--run {run_id} fits several traces, such as {first} and {trace.id}")
            first = trace.id
            yield trace
    if first is None and run_id is not None:
        messages.fail(f"no run's id or trace id starts with {run_id}")
    if first is None:
        source.say_no_run()
        raise click.exceptions.Exit(1)


def _whole(source: inputs.Inputs, shown: list[Trace]) -> Iterator[Trace]:
    """The sessions among `shown`, read again with all their content, to know what a flag adds."""
    ids = {trace.id for trace in shown if trace.spans[trace.head.span_id].provenance == "session"}
    if ids and all(path.is_file() or path.is_dir() for path in source.paths):
        traces = source.load(privacy=EVERYTHING).traces()
        yield from (trace for trace in traces if trace.id in ids)


def _save(traces: Iterator[Trace], out: Path, *, failed: bool) -> None:
    """Writes whole traces. With `failed`, only those in which something failed."""
    with output_files.replacing(out) as file:
        for trace in traces:
            if not failed or trace.causes:
                file.append(b"".join(as_lines([readable(span) for span in trace.spans.values()])))
    messages.say(f"wrote {out}")


def _as_data(row: Row) -> dict[str, Any]:
    more: dict[str, Any] = {
        "spent": [summary.spending(spent.model, spent.usage) for spent in row.spent] or None,
        "scores": [
            msgspec.to_builtins(g.score) | ({"late": True} if g.is_late else {}) for g in row.scores
        ]
        or None,
    }
    if (usage := row.usage) is not None:
        more |= {"input_tokens": usage.input, "output_tokens": usage.output, "cost": usage.cost}
    fields: dict[str, Any] = msgspec.to_builtins(replace(row, reports=()))
    return fields | {name: value for name, value in more.items() if value is not None}
