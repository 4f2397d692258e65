"""What each tracer adds to one run of an agent. Start it with `python -m benchmarks.per_run`."""
