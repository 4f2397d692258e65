"""Writes `api.md` from the docstrings: `python docs/reference.py`."""

import importlib
import inspect
import re
import sys
import textwrap
from functools import cached_property
from pathlib import Path

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS.parent / "tests"))

from support.surface import BUILT_BY_US, MODULES, parameters  # noqa: E402

import runspan  # noqa: E402

OPENING = """# API reference

Most programs need only `connect`, `Telemetry` and `Privacy`. This page is made from the docstrings,
so `help()` shows the same text. A name on it keeps working in every later release.
"""
FIRST = ["connect", "Telemetry", "Privacy", "Scope", "runs", "Run", "evaluate_runs", "Judgement"]
ORDER = ["evaluators", "backends", "export", "testing", "integrations", "wire", "sinks", "config"]


def prose(holder):
    """Its own docstring, with the arguments as a list."""
    text = vars(holder).get("__doc__") if inspect.isclass(holder) else holder.__doc__
    if not text or text.startswith(f"{getattr(holder, '__name__', '')}("):  # a dataclass's own
        return ""
    text = re.sub(r"(?m)^    (\**\w+): ", r"- `\1`: ", inspect.cleandoc(text))
    return re.sub(r"(?m)^ {8}(?=\S)", "  ", text.replace("Args:\n", ""))


def members(kind):
    owners = [base for base in reversed(kind.__mro__) if "runspan" in base.__module__]
    found = {name: value for base in owners for name, value in vars(base).items()}
    for name, value in found.items():
        if name[0] == "_" or name == "after_fork":
            continue
        if isinstance(value, property | cached_property):
            yield name, prose(value)
        elif inspect.isroutine(value):
            yield name + parameters(getattr(kind, name)), prose(getattr(kind, name))


def entry(name, found):
    yield f"### {name}"
    if not callable(found):
        return
    is_error = inspect.isclass(found) and issubclass(found, Exception)
    if not is_error and found not in BUILT_BY_US:
        call = textwrap.fill(name + parameters(found), 96, subsequent_indent="    ")
        yield f"```\n{call}\n```"
    yield prose(found)
    listed = members(found) if inspect.isclass(found) and not is_error else ()
    items = (f"- `{call}`" + f": {said}" * bool(said) for call, said in listed)
    if said := "\n".join(textwrap.indent(item, "  ").lstrip() for item in items):
        yield f"Its members are:\n\n{said}"


def paragraphs():
    yield OPENING.strip()
    others = [name for name in MODULES if name not in ORDER]
    seen = []
    for module in (runspan, *(importlib.import_module(f"runspan.{m}") for m in ORDER + others)):
        yield f"## {module.__name__}"
        names = [name for name in FIRST if name in module.__all__]
        for name in names + sorted(set(module.__all__) - set(names)):
            found = getattr(module, name)
            if name[0] != "_" and not inspect.ismodule(found) and all(found is not s for s in seen):
                seen.append(found)
                yield from entry(name, found)


def text():
    return "\n\n".join(filter(None, paragraphs())) + "\n"


if __name__ == "__main__":
    (DOCS / "api.md").write_text(text(), encoding="utf-8")
