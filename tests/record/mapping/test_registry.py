import runpy

import pytest
import yaml
from support.needs import ROOT
from support.scripted import everything
from support.signals import Loggers, Meters
from support.traced import EVERYTHING

from runspan import Privacy

TYPES = {"string": str, "int": int, "double": float | int, "boolean": bool, "string[]": tuple}


def groups(name):
    return yaml.safe_load((ROOT / "semconv" / f"{name}.yaml").read_bytes())["groups"]


ATTRIBUTES = {a["id"]: a["type"] for group in groups("attributes") for a in group["attributes"]}
SPANS = {group["id"].rpartition(".")[2]: group for group in groups("spans")}
EVENTS = {group["name"]: group for group in groups("events")}
METRICS = {group["metric_name"]: group for group in groups("metrics")}


def faults(attributes, group):
    for listed in group.get("attributes", ()):
        if listed.get("requirement_level") == "required" and listed["ref"] not in attributes:
            yield f"{group['id']} lacks {listed['ref']}"
    for key, value in attributes.items():
        base, _, last = key.rpartition(".")
        if key in ATTRIBUTES:
            wanted = str if isinstance(ATTRIBUTES[key], dict) else TYPES.get(ATTRIBUTES[key])
            if wanted and not isinstance(value, wanted):
                yield f"{key} is {type(value).__name__}"
        elif key != "event.name" and not (
            base in ATTRIBUTES and ("template" in ATTRIBUTES[base] or last.startswith("omitted_"))
        ):
            yield f"{key} is unknown"


@pytest.mark.parametrize("privacy", [EVERYTHING, Privacy(True, True, max_content_chars=3)])
@pytest.mark.parametrize("profile", ["default", "structured", "agentcore"])
@pytest.mark.parametrize("older_names", [False, True])
def test_everything_emitted_is_in_the_registry(traced, privacy, profile, older_names):
    meters, loggers = Meters(), Loggers()
    providers = {"meter_provider": meters.provider, "logger_provider": loggers.provider}
    cap = traced(privacy=privacy, profile=profile, older_names=older_names, **providers)
    everything(cap.telemetry)
    emitted = [(span.attributes, SPANS[span.attributes["runspan.scope"]]) for span in cap.spans]
    emitted += [(e.attributes, EVENTS[e.name]) for span in cap.spans for e in span.events]
    emitted += [(record.attributes, EVENTS[name]) for name, record in loggers.records()]
    for name, metric in meters.all().items():
        assert metric.unit == METRICS[name]["unit"]
        emitted += [(point.attributes, METRICS[name]) for point in metric.data.data_points]
    assert sorted({fault for each in emitted for fault in faults(*each)}) == []


def test_generated_files_are_current():
    for path, generate in runpy.run_path(str(ROOT / "semconv" / "generate.py"))["OUTPUTS"].items():
        assert (ROOT / path).read_text(encoding="utf-8") == generate(), "run semconv/generate.py"
