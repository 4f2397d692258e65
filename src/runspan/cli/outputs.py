"""The options that `demo`, `import` and `exec` share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from runspan._core.conventions import variables
from runspan._core.conventions.profiles import PROFILES
from runspan._core.privacy.policy import Privacy
from runspan._record.connect import NAMES
from runspan.cli import output_files
from runspan.cli.flags import PRICES, together

_OUT = click.Path(dir_okay=False, allow_dash=True)
options = together(
    click.option(
        "--otlp-json", type=_OUT, metavar="OUT", help="Write OTLP/JSON, one request per line."
    ),
    click.option("--trace", type=_OUT, metavar="OUT", help="Write a runspan trace file."),
    click.option("--endpoint", metavar="URL", help="Send OTLP to this address."),
    click.option("--to", type=click.Choice(NAMES), help="Send to this kind of destination."),
    click.option("--service-name", metavar="NAME", help="The service, project or experiment."),
    click.option(
        "--config", metavar="FILE", envvar="RUNSPAN_CONFIG", help="Add a file's observers."
    ),
    click.option(
        "--profile", type=click.Choice(list(PROFILES)), help="Shape spans for a consumer."
    ),
    click.option("--content", is_flag=True, help="Keep prompts and answers."),
    click.option("--tool-content", is_flag=True, help="Keep tools' arguments and results."),
    click.option("--failed-tool-content", is_flag=True, help="Keep those of tool calls that fail."),
    click.option("--pii", is_flag=True, help="Also redact e-mail addresses, cards and the like."),
    PRICES,
)
_ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")


@dataclass
class Outputs:
    """Where a command sends its spans, and which content it lets out."""

    otlp_json: str | None = None
    trace: str | None = None
    endpoint: str | None = None
    to: str | None = None
    config: str | None = None
    profile: str | None = None
    content: bool = False
    tool_content: bool = False
    failed_tool_content: bool = False
    pii: bool = False
    prices: bool = False
    service_name: str | None = None
    appends: bool = False  # to `otlp_json`, which is then the application's own file
    local: bool = False  # whatever the variables say, nothing is sent and nothing sampled out
    live: bool = False  # a command is running, and must never wait for a destination

    def __post_init__(self) -> None:
        if self.to == "file":
            self.to, self.appends = None, True
            self.otlp_json = self.otlp_json or "runspan-trace.otlp.json"
        if self.otlp_json and self.trace and output_files.is_same(self.otlp_json, self.trace):
            raise click.UsageError("--otlp-json and --trace name the same file")

    def destination(self) -> str | None:
        """Where spans are sent. The variables choose only if no output is named."""
        if self.to or self.endpoint:
            return self.to or "otlp"
        if self.local or self.is_written():
            return None
        turned_off = (variables.read("OTEL_TRACES_EXPORTER") or "").lower() == "none"
        return "otlp" if any(map(variables.read, _ENDPOINT_VARIABLES)) and not turned_off else None

    def is_written(self) -> bool:
        return bool(self.otlp_json or self.trace or self.config)

    def privacy(self) -> Privacy:
        return Privacy(
            content=self.content or None,
            tool_content=self.tool_content or None,
            failed_tool_content=self.failed_tool_content or None,
            pii=self.pii or None,
        )

    def files(self) -> list[str]:
        return [name for name in (self.otlp_json, self.trace) if name and name != "-"]

    def refuse_to_destroy(self, inputs: Sequence[Path]) -> None:
        """Ends the command if one of its outputs would replace a file of the user's."""
        for name in self.files():
            if self.appends and name == self.otlp_json:
                output_files.refuse_inputs(name, inputs)
            else:
                kind: output_files.Kind = "trace" if name == self.trace else "spans"
                output_files.refuse_to_destroy(name, kind, inputs)
