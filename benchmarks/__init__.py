"""What runspan costs, as ratios within one run. Start it with `python -m benchmarks`."""

import os
import runpy
import sys
from pathlib import Path

TESTS = Path(__file__).parents[1] / "tests"
sys.path.append(str(TESTS))
_offline = runpy.run_path(str(TESTS / "support" / "offline.py"))
os.environ.update(_offline["OFFLINE"])
