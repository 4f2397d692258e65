"""What runspan costs, as ratios within one run. Start it with `python -m benchmarks`."""
