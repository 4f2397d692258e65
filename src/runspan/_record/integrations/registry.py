"""Switches integrations on and off. Each patches the process, so each has one owner."""

from __future__ import annotations

import importlib
import re
import threading
from collections.abc import Callable, Sequence
from functools import partial
from importlib import metadata
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

from runspan._core import arguments
from runspan._core.faults import raise_if_signalled
from runspan._record.integrations.host import Host
from runspan._record.scopes.ref import Ref

if TYPE_CHECKING:
    from runspan._record.telemetry import Telemetry


class Library(NamedTuple):
    """A library with a built-in integration. It is traced once a `module` with `mark` is imported.

    `oldest` is the oldest release that it is tested on, and what its extra asks for.
    """

    distribution: str
    module: str
    oldest: str
    mark: str = "__name__"


BUILT_IN = {
    # An application may have a package of its own named `agents`.
    "openai_agents": Library("openai-agents", "agents", "0.6.4", mark="RunContextWrapper"),
    "langgraph": Library("langchain-core", "langchain_core", "1.2.5"),
    "pydantic_ai": Library("pydantic-ai-slim", "pydantic_ai", "1.39"),
    "openai": Library("openai", "openai", "2.0"),
    "anthropic": Library("anthropic", "anthropic", "0.70"),
    "google_genai": Library("google-genai", "google.genai", "1.56"),
    "bedrock": Library("botocore", "botocore.client", "1.42"),
    "litellm": Library("litellm", "litellm", "1.80.11"),
    "mcp": Library("mcp", "mcp", "1.25"),
    "claude_agent_sdk": Library("claude-agent-sdk", "claude_agent_sdk", "0.2.110"),
    "llama_index": Library("llama-index-core", "llama_index.core", "0.14.23"),
    "crewai": Library("crewai", "crewai", "1.15.1"),
    "dspy": Library("dspy", "dspy", "3.2.1"),
}
_ALIASES = {"langchain": "langgraph"}

_installed: dict[str, Host] = {}
_lock = threading.RLock()


class Instrumentation:
    """The integrations that one call switched on, or found on. `names` lists them."""

    def __init__(self) -> None:
        self._held: dict[str, Host] = {}

    @property
    def names(self) -> tuple[str, ...]:
        """The integrations that are on, in the order that they were switched on."""
        return tuple(self._held)

    def uninstrument(self) -> None:
        """Restores what was patched. A second call does nothing."""
        with _lock:
            while self._held:
                _, held = self._held.popitem()
                if _installed.get(held.name) is held:
                    del _installed[held.name]
                    try:
                        held._removal.close()
                    except Exception as error:
                        held.report.crashed("removing an integration", error)


def instrument(
    telemetry: Telemetry,
    names: Sequence[str],
    *,
    on_run_end: Callable[[Ref], object] | None,
    metadata_keys: Sequence[str],
) -> Instrumentation:
    """Switches on the named integrations, or all, as `Telemetry.instrument` describes."""
    arguments.has_method("on_run_end", on_run_end, "__call__", "a function of a Ref")
    if isinstance(metadata_keys, str) or not all(isinstance(key, str) for key in metadata_keys):
        raise TypeError('metadata must be a list of key names, such as ["plan"]')
    others = {point.name: point for point in metadata.entry_points(group="runspan.integrations")}
    for name in names:
        arguments.one_of("name", name, [*BUILT_IN, *_ALIASES, *others])
        if (library := BUILT_IN.get(_ALIASES.get(name, name))) and not _version(library):
            extra = name.replace("_", "-")
            raise ImportError(f'{library.distribution} is missing: pip install "runspan[{extra}]"')
    handle = Instrumentation()
    with _lock:
        for given in names or [*(name for name in BUILT_IN if _version(BUILT_IN[name])), *others]:
            name = _ALIASES.get(given, given)
            fresh = Host(telemetry, name)
            host = _installed.get(name) or _install(fresh, others.get(name), is_named=bool(names))
            if host is None:
                continue
            if host.telemetry is not telemetry:
                fresh._report_once("it is already traced by another Telemetry")
                continue
            _installed[name] = handle._held[given] = host
            host._metadata_keys.update(metadata_keys)
            if on_run_end is not None and on_run_end not in host._listeners:
                host._listeners.append(on_run_end)
    return handle


def _install(host: Host, point: metadata.EntryPoint | None, *, is_named: bool) -> Host | None:
    """Installs one integration, and returns None if that failed.

    A fault in another package's integration is raised only if the user asked for it by name.
    """
    if host.name in BUILT_IN:
        failures: list[str] = []
        host.on_import(BUILT_IN[host.name].module, partial(_install_built_in, host, failures))
        return None if failures else host
    assert point is not None
    try:
        point.load()(host)
    except Exception as error:
        host._removal.close()
        if is_named:
            raise
        host._report_once(f"it is not traced: {type(error).__name__}")
        return None
    return host


def _install_built_in(host: Host, failures: list[str], module: ModuleType) -> None:
    """Patches a library that has been imported, and reports any hook that it lacks."""
    library = BUILT_IN[host.name]
    if not hasattr(module, library.mark):
        return
    found = _version(library) or ""
    release, supported = f"{library.distribution} {found}", f"{library.oldest} and later"
    try:
        importlib.import_module(f"runspan._record.integrations.{host.name}").install(host)
    except Exception as error:
        raise_if_signalled(error)
        host._removal.close()
        failures.append(cause := f"{type(error).__name__}: {error!s:.100}")
        host._report_once(
            f"it is not traced, since {release} lacks a hook that runspan needs ({cause}); "
            f"runspan supports {supported}"
        )
    else:
        if _numbers(found) < _numbers(library.oldest):
            host._report_once(f"traces of {release} may lack parts; runspan supports {supported}")


def _version(library: Library) -> str | None:
    try:
        return metadata.version(library.distribution)
    except metadata.PackageNotFoundError:
        return None


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
