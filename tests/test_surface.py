"""The public surface is a promise: `surface.txt` may gain lines and arguments, but lose none."""

import importlib
import inspect
from functools import cached_property

from support.needs import ROOT
from support.surface import BUILT_BY_US, MODULES, parameters

import runspan
from runspan._core.conventions import names
from runspan._record.scopes import options, results
from runspan._record.scopes.emitter import Emitter
from runspan._record.telemetry import Attachment
from runspan.cli import main
from runspan.integrations import Instrumentation


def described(name, found):
    if not callable(found) or (inspect.isclass(found) and issubclass(found, Exception)):
        yield name
        return
    if found is runspan.Scope and name != "runspan.Scope":
        yield f"{name} is runspan.Scope"
        return
    yield name if found in BUILT_BY_US else name + parameters(found)
    owners = [base for base in getattr(found, "__mro__", ()) if "runspan" in base.__module__]
    for member in sorted({m for base in owners for m in vars(base)} - {"after_fork"}):
        value = inspect.getattr_static(found, member)
        if member[0] != "_" and isinstance(value, property | cached_property):
            yield f"{name}.{member}"
        elif member[0] != "_" and inspect.isroutine(value):
            yield f"{name}.{member}{parameters(getattr(found, member))}"


def surface():
    for module in (runspan, *(importlib.import_module(f"runspan.{name}") for name in MODULES)):
        for name in sorted(module.__all__):
            yield from described(f"{module.__name__}.{name}", getattr(module, name))
    for handle in (Attachment, Instrumentation, Emitter):
        yield from list(described(handle.__name__, handle))[1:]
    for keywords in (options.ChatOptions, results.Recorded):
        yield f"{keywords.__name__}: {' '.join(sorted(keywords.__optional_keys__))}"
    for name in sorted(main.list_commands(None)):
        command = main.get_command(None, name)
        yield f"runspan {name} {' '.join(parameter.opts[0] for parameter in command.params)}"
    yield from (f"attribute {name}" for name in sorted(names.TYPES))
    yield from (f"metric {name}" for name in sorted(names.METRICS))


def test_public_names_and_signatures_are_as_promised():
    assert list(surface()) == (ROOT / "tests" / "surface.txt").read_text().splitlines()


if __name__ == "__main__":  # Rewrites the file. Read the diff: it must only gain.
    (ROOT / "tests" / "surface.txt").write_text("\n".join(surface()) + "\n")
