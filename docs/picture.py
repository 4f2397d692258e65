"""Draws the README's picture from what `runspan show` prints for the demo's run."""

import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

RUNSPAN = [sys.executable, "-m", "runspan"]

with tempfile.TemporaryDirectory() as folder:
    spans, terminal = (
        Path(folder, "demo.json"),
        {"COLUMNS": "80", "FORCE_COLOR": "1", "TERM": "xterm"},
    )
    subprocess.run([*RUNSPAN, "demo", "--otlp-json", spans], check=True)
    drawing = subprocess.check_output([*RUNSPAN, "show", spans], env=os.environ | terminal)

console = Console(record=True, width=80, file=io.StringIO())
console.print(Text.from_ansi(drawing.decode().rstrip()))
svg = console.export_svg(title="runspan show demo.json")
# rich links a web font, and a picture should fetch nothing.
head, _, rest = svg.partition("@font-face")
Path(__file__).with_name("show.svg").write_text(head + rest[rest.index(".terminal-") :], "utf-8")
