"""Loads the judges that `--with` names."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from functools import cache, partial
from pathlib import Path
from types import ModuleType

import click

from runspan._read.evaluators.agentcore import AgentCore
from runspan._read.evaluators.judging import Judge
from runspan.cli import messages


def load(named: str) -> Judge:
    """Loads one judge, or ends the command with the cause."""
    place, _, name = (
        named.partition(":") if named.startswith("agentcore:") else named.rpartition(":")
    )
    if not (place and name):
        raise click.UsageError(f"--with {named}: give FILE.py:FUNCTION, or agentcore:ID")
    try:
        if place == "agentcore":
            return AgentCore(name)
        judge: Judge = getattr(_module(place), name)
    except (Exception, SystemExit) as error:
        messages.fail(f"--with {named} cannot be loaded: {type(error).__name__}: {error}")
    if isinstance(judge, type) or not callable(judge):
        messages.fail(f"--with {named} is not a function of a run")
    if getattr(judge, "__name__", "<lambda>") == "<lambda>":  # Scores go by their judge's name.
        judge = partial(judge)
        vars(judge)["__name__"] = name
    return judge


@cache
def _module(place: str) -> ModuleType:
    """Imports a module or a file. A file can import those beside it, as a script can."""
    sys.path.insert(0, str(Path.cwd()))
    if not place.endswith(".py"):
        return importlib.import_module(place)
    path = Path(place).expanduser().resolve()
    sys.path.insert(0, str(path.parent))
    name = f"{path.stem}_judges" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Cached bytecode would hide a correction of the same length, made within the same second.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module
