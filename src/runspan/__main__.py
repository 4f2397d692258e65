"""`python -m runspan`."""

from runspan.cli import main

main(prog_name="runspan")
