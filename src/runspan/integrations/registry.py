"""Switches integrations on and off. Each patches the process, so each has one owner."""

from __future__ import annotations

import importlib
import re
import sys
import threading
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import TYPE_CHECKING, NamedTuple

import wrapt

from runspan import arguments
from runspan.integrations.host import Host
from runspan.scopes.ref import Ref

if TYPE_CHECKING:
    from runspan.telemetry import Telemetry


class Library(NamedTuple):
    """`oldest` and `newest` are the releases that the integration is tested on."""

    distribution: str
    oldest: str
    newest: str
    extra: str
    slow_module: str | None = None  # Unless it is named, its integration waits for this import.


BUILT_IN = {
    "openai_agents": Library("openai-agents", "0.28", "0.28", "openai-agents"),
    "langgraph": Library("langgraph", "1.3", "1.3", "langgraph"),
    "pydantic_ai": Library("pydantic-ai-slim", "2.82", "2.82", "pydantic-ai"),
    "openai": Library("openai", "2.0", "3.76", "openai"),
    "anthropic": Library("anthropic", "0.70", "2.25", "anthropic"),
    "google_genai": Library("google-genai", "3.12", "3.12", "google-genai"),
    "bedrock": Library("botocore", "1.42", "1.45", "bedrock"),
    "litellm": Library("litellm", "1.114", "1.115", "litellm", "litellm"),
    "mcp": Library("mcp", "1.30", "2.4", "mcp", "mcp"),
    "claude_agent_sdk": Library(
        "claude-agent-sdk", "0.2", "0.2", "claude-agent-sdk", "claude_agent_sdk"
    ),
    "llama_index": Library("llama-index-core", "0.14", "0.14", "llama-index", "llama_index.core"),
    "crewai": Library("crewai", "1.15", "1.15", "crewai", "crewai"),
    "dspy": Library("dspy", "3.5", "3.5", "dspy", "dspy"),
}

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
                name, held = self._held.popitem()
                if _installed.get(name) is held:
                    del _installed[name]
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
    arguments.has_method("on_run_end", on_run_end, "__call__", "a function of a Ref")
    if isinstance(metadata_keys, str) or not all(isinstance(key, str) for key in metadata_keys):
        raise TypeError('metadata must be a list of key names, such as ["plan"]')
    others = {point.name: point for point in metadata.entry_points(group="runspan.integrations")}
    for name in names:
        arguments.one_of("name", name, BUILT_IN | others)
        if name in BUILT_IN and (lack := _lacking(name)):
            raise ImportError(lack)
    handle = Instrumentation()
    with _lock:
        for name in names or [*filter(_is_present, BUILT_IN), *others]:
            fresh = Host(telemetry, name)
            host = _installed.get(name) or _install(fresh, others.get(name), is_named=bool(names))
            if host is None:
                continue
            if host.telemetry is not telemetry:
                fresh.report("%s is already traced by another Telemetry", name)
                continue
            _installed[name] = handle._held[name] = host
            host._metadata_keys.update(metadata_keys)
            if on_run_end is not None and on_run_end not in host._listeners:
                host._listeners.append(on_run_end)
    return handle


def _install(host: Host, point: metadata.EntryPoint | None, *, is_named: bool) -> Host | None:
    if host.name in BUILT_IN:
        module = BUILT_IN[host.name].slow_module
        if is_named or module is None or module in sys.modules:
            return _install_built_in(host)
        return _install_on_import(host, module)
    assert point is not None
    try:
        point.load()(host)
    except Exception as error:
        host._removal.close()
        if is_named:
            raise
        host.report("%s is not traced: %s", host.name, type(error).__name__)
        return None
    return host


def _install_on_import(host: Host, module: str) -> Host:
    """Some libraries take seconds to import, or fetch files, and may never be used."""
    waiting = [host]

    def imported(_: object) -> None:
        while waiting:
            _install_built_in(waiting.pop())

    host.on_removal(waiting.clear)
    wrapt.register_post_import_hook(imported, module)
    return host


def _install_built_in(host: Host) -> Host | None:
    cause = _lacking(host.name)
    if cause is None:
        try:
            importlib.import_module(f"runspan.integrations.{host.name}").install(host)
        except Exception as error:
            host._removal.close()
            distribution, oldest, newest, *_ = BUILT_IN[host.name]
            supported = oldest if oldest == newest else f"{oldest} to {newest}"
            cause = (
                f"{distribution} {_version(distribution)} lacks a hook that runspan needs "
                f"({type(error).__name__}: {error!s:.100}); runspan supports {supported}"
            )
        else:
            return host
    host.report("%s is not traced: %s", host.name, cause)
    return None


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _is_present(name: str) -> bool:
    return _version(BUILT_IN[name].distribution) is not None


def _lacking(name: str) -> str | None:
    distribution, oldest, _, extra, _ = BUILT_IN[name]
    found = _version(distribution)
    if found is not None and _numbers(found) >= _numbers(oldest):
        return None
    state = f"{found} is too old" if found else "is missing"
    return f'{distribution} {state}: pip install "runspan[{extra}]" for {oldest} or later'


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]
