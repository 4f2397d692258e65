"""Switches integrations on and off. Each patches the process, so each has one owner."""

from __future__ import annotations

import importlib
import inspect
import re
import threading
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Any

from runspan import arguments
from runspan.integrations.host import Host
from runspan.scopes.ref import Ref

# Each one's distribution, the oldest release that it is tested on, and our extra.
BUILT_IN = {
    "openai_agents": ("openai-agents", "0.28", "openai-agents"),
    "langgraph": ("langgraph", "1.3", "langgraph"),
    "pydantic_ai": ("pydantic-ai-slim", "2.82", "pydantic-ai"),
    "openai": ("openai", "2.0", "openai"),
    "anthropic": ("anthropic", "0.70", "anthropic"),
    "google_genai": ("google-genai", "3.12", "google-genai"),
    "bedrock": ("botocore", "1.42", "bedrock"),
}


_installed: dict[str, Host] = {}
_lock = threading.RLock()


class Instrumentation:
    """The integrations that one call switched on, or found on. `names` lists them."""

    def __init__(self) -> None:
        self._held: dict[str, Host] = {}

    @property
    def names(self) -> tuple[str, ...]:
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
    telemetry: Any,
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
            try:
                host = _installed.get(name) or _install(fresh, others)
            except Exception as error:
                if names:
                    raise
                cause = _lacking(name) if name in BUILT_IN else None
                fresh.report("%s is not traced: %s", name, cause or type(error).__name__)
                continue
            if host.telemetry is not telemetry:
                fresh.report("%s is already traced by another Telemetry", name)
                continue
            _installed[name] = handle._held[name] = host
            host._metadata_keys.update(metadata_keys)
            if on_run_end is not None and on_run_end not in host._listeners:
                host._listeners.append(on_run_end)
    return handle


def _install(host: Host, others: dict[str, metadata.EntryPoint]) -> Host:
    if host.name not in BUILT_IN:
        install = others[host.name].load()
    elif lack := _lacking(host.name):
        raise ImportError(lack)
    else:
        install = importlib.import_module(f"runspan.integrations.{host.name}").install
    try:
        if _takes_two(install):
            host.on_removal(install(host.telemetry, host._announce))
        else:
            install(host)
    except Exception:
        host._removal.close()
        raise
    return host


def _takes_two(install: Callable[..., Any]) -> bool:
    """Whether it is `install(telemetry, on_run_end)`, the older form that returns its undoing."""
    try:
        inspect.signature(install).bind("telemetry", "on_run_end")
    except TypeError:
        return False
    return True


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _is_present(name: str) -> bool:
    return _version(BUILT_IN[name][0]) is not None


def _lacking(name: str) -> str | None:
    distribution, oldest, extra = BUILT_IN[name]
    found = _version(distribution)
    if found is not None and _numbers(found) >= _numbers(oldest):
        return None
    state = f"{found} is too old" if found else "is missing"
    return f'{distribution} {state}: pip install "runspan[{extra}]" for {oldest} or later'


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]
