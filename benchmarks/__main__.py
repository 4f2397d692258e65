import argparse
import sys

from benchmarks import (
    content,
    instructions,
    integrations,
    judging,
    processes,
    real_run,
    redaction,
    scopes,
    sending,
    streams,
)
from benchmarks.measuring import Size, Unavailable

MODULES = (
    real_run,
    sending,
    instructions,
    integrations,
    streams,
    scopes,
    content,
    redaction,
    processes,
    judging,
)
ROWS = {row.__name__: row for module in MODULES for row in module.ROWS}

parser = argparse.ArgumentParser("python -m benchmarks", description="Prints a Markdown table.")
parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}")
parser.add_argument("--tiny", action="store_true", help="only show that each row runs")
arguments = parser.parse_args()
if unknown := set(arguments.rows) - set(ROWS):
    parser.error(f"no row is named {unknown.pop()}; choose from {', '.join(ROWS)}")

print("| Work / against | runspan | Against | Ratio |\n|---|--:|--:|--:|")
skipped = []
for name in arguments.rows or ROWS:
    try:
        for figure in ROWS[name](Size(arguments.tiny)):
            print(figure.row(), flush=True)
    except Unavailable as reason:
        skipped.append(f"{name} was not measured: it {reason}")
print(*skipped, sep="\n", file=sys.stderr)
raise SystemExit(bool(skipped and arguments.rows))
