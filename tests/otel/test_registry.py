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


def unregistered(attributes, *definitions):
    listed = {attribute["ref"] for group in definitions for attribute in group.get("attributes", ())}
    for key, value in attributes.items():
        base = key.rpartition(".")[0]
        if key in listed:
            wanted = str if isinstance(ATTRIBUTES[key], dict) else TYPES.get(ATTRIBUTES[key])
            if wanted and not isinstance(value, wanted):
                yield f"{key} as {type(value).__name__}"
        elif base not in listed or not (
            "template" in ATTRIBUTES[base] or key.endswith(("omitted_chars", "omitted_items"))
        ):
            yield key


@pytest.mark.parametrize("privacy", [EVERYTHING, Privacy(True, True, max_content_chars=3)])
@pytest.mark.parametrize("profile", ["default", "structured", "agentcore"])
@pytest.mark.parametrize("older_names", [False, True])
def test_everything_emitted_is_in_the_registry(traced, privacy, profile, older_names):
    meters, loggers = Meters(), Loggers()
    providers = {"meter_provider": meters.provider, "logger_provider": loggers.provider}
    cap = traced(privacy=privacy, profile=profile, older_names=older_names, **providers)
    everything(cap.telemetry)
    missing = set()
    for span in cap.spans:
        scope = span.attributes["runspan.scope"]
        missing |= {(scope, k) for k in unregistered(span.attributes, SPANS["span"], SPANS[scope])}
        for event in span.events:
            missing |= {(event.name, k) for k in unregistered(event.attributes, EVENTS[event.name])}
    for name, record in loggers.records():
        missing |= {(name, k) for k in unregistered(record.attributes, EVENTS[name])}
    for name, metric in meters.all().items():
        assert metric.unit == METRICS[name]["unit"]
        for point in metric.data.data_points:
            missing |= {(name, k) for k in unregistered(point.attributes, METRICS[name])}
    assert {pair for pair in missing if pair[1] != "event.name"} == set()


def test_generated_files_are_current():
    for path, generate in runpy.run_path(str(ROOT / "semconv" / "generate.py"))["OUTPUTS"].items():
        assert (ROOT / path).read_text(encoding="utf-8") == generate(), "run semconv/generate.py"
