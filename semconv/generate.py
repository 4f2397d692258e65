"""Writes the names module and the attribute reference from the registry beside this file."""

from pathlib import Path

import yaml

REGISTRY = Path(__file__).parent
NOTICE = "Generated from semconv/ by semconv/generate.py"
WITH_CONSTANTS = ("registry.conventions", "registry.runspan", "registry.older")


def groups(name):
    return yaml.safe_load((REGISTRY / f"{name}.yaml").read_text(encoding="utf-8"))["groups"]


def constant(name):
    return name.upper().replace(".", "_")


def type_name(attribute):
    return "string" if isinstance(attribute["type"], dict) else attribute["type"]


def names_module():
    named = [a for g in groups("attributes") if g["id"] in WITH_CONSTANTS for a in g["attributes"]]
    stable = sorted(a["id"] for a in named if a["stability"] == "stable")
    lines = [f'"""The names that runspan emits. {NOTICE}."""', ""]
    namespaces = sorted({f"{name.split('.')[0]}_attributes" for name in stable})
    lines += [f"from opentelemetry.semconv.attributes import {', '.join(namespaces)}", ""]
    for name in (attribute["id"] for attribute in named):
        source = f"{name.split('.')[0]}_attributes.{constant(name)}"
        lines.append(f"{constant(name)} = " + (source if name in stable else f'"{name}"'))
    lines += ["", "TYPES = {", *(f'    "{a["id"]}": "{type_name(a)}",' for a in named), "}"]
    lines += ["", "RENAMED = {"]
    for attribute in named:
        if new := attribute.get("deprecated", {}).get("renamed_to"):
            lines.append(f'    "{attribute["id"]}": "{new}",')
    lines += ["}", "", "# Each metric's unit, description and, for a histogram, buckets."]
    lines.append("METRICS: dict[str, tuple[str, str, tuple[float, ...] | None]] = {")
    shared = {}
    for metric in groups("metrics"):
        buckets = tuple(metric.get("annotations", {}).get("buckets", ()))
        alias = shared.setdefault(buckets, f"_BUCKETS_{len(shared) + 1}") if buckets else None
        lines.append(f'    "{metric["metric_name"]}": (')
        lines += [f'        "{metric["unit"]}", "{metric["brief"]}", {alias}', "    ),"]
    at = lines.index("# Each metric's unit, description and, for a histogram, buckets.")
    lines[at:at] = [*(f"{alias} = {buckets}" for buckets, alias in shared.items()), ""]
    return "\n".join([lines[0], "", "# ruff: noqa: E501, I001", "# fmt: off", *lines[2:], "}", ""])


def table(title, headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return [f"## {title}", "", *(f"| {' | '.join(line)} |" for line in lines), ""]


def listed(group, prefix=""):
    marks = {"required": "**"}
    return ", ".join(
        "{0}`{1}`{0}".format(
            marks.get(a.get("requirement_level"), ""), a["ref"].removeprefix(prefix)
        )
        for a in group["attributes"]
    )


def described(attribute):
    members = attribute["type"]["members"] if isinstance(attribute["type"], dict) else ()
    values = f" One of {', '.join(m['value'] for m in members)}." if members else ""
    new = attribute.get("deprecated", {}).get("renamed_to")
    brief = attribute["brief"] + values + (f" Now `{new}`." if new else "")
    return [f"`{attribute['id']}`", type_name(attribute), brief]


def reference():
    common, *spans = groups("spans")
    lines = [f"<!-- {NOTICE}. -->", "", "# Attribute reference", ""]
    lines += [
        "runspan follows v0.1.0 of the OpenTelemetry GenAI conventions. Bold attributes are always",
        "present. Where a value of an event was cut or left out, `.omitted_chars`,",
        "`.omitted_items` or `.withheld` follows its name.",
        "",
    ]
    rows = [[s["brief"], s["span_kind"], listed(s)] for s in spans]
    lines += table("Spans", ["Name", "Kind", "Attributes"], [["Any", "", listed(common)], *rows])
    rows = [[f"`{e['name']}`", e["brief"], listed(e)] for e in groups("events")]
    lines += table("Events", ["Name", "Meaning", "Attributes"], rows)
    rows = [
        [f"`{m['metric_name']}`", f"{m['instrument']}, `{m['unit']}`", m["brief"], listed(m)]
        for m in groups("metrics")
    ]
    lines += table("Metrics", ["Name", "Instrument", "Meaning", "Attributes"], rows)
    for group in groups("attributes"):
        rows = map(described, group["attributes"])
        lines += table(group["brief"], ["Attribute", "Type", "Meaning"], rows)
    return "\n".join(lines)


OUTPUTS = {"src/runspan/_core/conventions/names.py": names_module, "docs/attributes.md": reference}

if __name__ == "__main__":
    for path, generate in OUTPUTS.items():
        (REGISTRY.parent / path).write_text(generate(), encoding="utf-8")
