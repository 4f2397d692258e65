"""A second process scores an answer after its run has ended."""

import subprocess
import sys

from runspan import Telemetry, export

provider = export.provider("file", path="trace.otlp.json", service_name="shop")

with Telemetry(provider, ref_key="a secret that both processes know") as tel:
    if len(sys.argv) == 1:
        with tel.dispatch("helper", session="chat-42") as agent:
            token = str(agent.ref)  # Keep it beside the answer.
        subprocess.run([sys.executable, __file__, token], check=True)
    else:
        tel.score("helpful", 1.0, evaluator="human", target=sys.argv[1])
