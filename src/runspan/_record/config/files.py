"""Reads the observers and the privacy policy out of a config file."""

from __future__ import annotations

import json
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import yaml

from runspan._core.privacy.policy import Privacy

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

VERSION = 1
MAX_BYTES = 2**20
_MOST_KEYS = 10_000
_KEYS = ("observers", "privacy", "version")


class ConfigError(ValueError):
    """A config that cannot be used. The text names the file, and has a line for each problem."""

    __module__ = "runspan.config"


class Section(NamedTuple):
    """What a file has under `observability`."""

    observers: list[Any]
    privacy: dict[str, Any]  # arguments for `Privacy`
    has_misplaced_privacy: bool  # whether the file has `privacy` beside `observability`


class _Loader(yaml.SafeLoader):
    """A safe YAML loader that refuses repeated keys and mappings that grow without bound."""

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        if len(node.value) > _MOST_KEYS:  # Merges of merges grow without bound.
            raise yaml.MarkedYAMLError(None, None, "a mapping has too many keys", node.start_mark)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        None, None, f"{key.value!r:.60} is given twice", key.start_mark
                    )
                seen.add(key.value)
        return node


_Loader.add_multi_constructor("!", lambda loader, tag, node: node)  # another program's tags


def _document(path: Path) -> Any:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError("it is over the limit of 1 MiB")
    text = data.decode(json.detect_encoding(data))
    if path.suffix.lower() == ".toml":
        return tomllib.loads(text)
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:  # Its own text quotes the line, which may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"it is not valid YAML at line {line}: {error.problem}") from None


def section_in(path: Path) -> Section:
    """Reads the file's `observability` section, or raises `ConfigError` with the cause."""
    try:
        return _section(_document(path))
    except OSError as error:
        cause = error.strerror
    except UnicodeError:
        cause = "it is not UTF-8 or UTF-16 text"
    except RecursionError:
        cause = "it is nested too deeply"
    except (ValueError, yaml.YAMLError) as error:
        cause = str(error).partition("\n")[0]
    raise ConfigError(f"{path}: {cause}")


def _section(document: Any) -> Section:
    if not isinstance(document, dict | None):
        raise ValueError("it must be a mapping with the key 'observability'")
    section = (document or {}).get("observability")
    if section is None:
        section = {}
    if not isinstance(section, dict):
        raise ValueError("'observability' must be a mapping with the key 'observers'")
    version = section.get("version", VERSION)
    if version != VERSION:
        shown = version if isinstance(version, int | float) else "of an unknown kind"
        raise ValueError(f"it has version {shown}, and this release reads version {VERSION}")
    for key in section.keys() - _KEYS:
        raise ValueError(f"'observability' has no key {key!r:.60}; it has: {', '.join(_KEYS)}")
    observers = section.get("observers")
    if not isinstance(observers, list | None):
        raise ValueError("'observability.observers' must be a list")
    return Section(
        observers=observers or [],
        privacy=_privacy(section.get("privacy") or {}),
        has_misplaced_privacy="privacy" in (document or {}),
    )


def _privacy(given: Any) -> dict[str, Any]:
    """The `privacy` block, after a check of its keys and values."""
    known = [field.name for field in fields(Privacy) if field.name != "redactor"]
    if not isinstance(given, dict):
        raise ValueError("'observability.privacy' must be a mapping")
    for key in given.keys() - known:
        raise ValueError(f"'privacy' has no key {key!r:.60}; it has: {', '.join(known)}")
    try:
        msgspec.convert(given, Privacy)
    except ValueError as error:
        raise ValueError(f"'privacy' is wrong: {error}") from None
    return given
