"""What runspan costs, as ratios within one run. Start it with `python -m benchmarks`."""

import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.offline import OFFLINE

os.environ.update(OFFLINE)
