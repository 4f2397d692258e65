"""The public modules, and signatures that read the same on every Python."""

import inspect

import runspan
from runspan.evaluators import Run
from runspan.integrations import Host, Instrumentation, ModelCall

MODULES = [
    "backends",
    "config",
    "evaluators",
    "events",
    "export",
    "importers",
    "integrations",
    "sinks",
    "testing",
    "wire",
]
BUILT_BY_US = (runspan.Scope, Host, Instrumentation, ModelCall, Run)


def parameters(function):
    given, bare = inspect.signature(function).parameters, []
    for parameter in (given[name] for name in given if name[0] != "_" and name != "self"):
        default = parameter.default
        if (
            not isinstance(default, str | int | float | tuple | None)
            and default is not parameter.empty
        ):
            default = ...
        bare.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(bare)).replace("Ellipsis", "...")
