"""Checks every entry of a config, and only then builds them."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from runspan._core.conventions.profiles import PROFILES
from runspan._core.faults import logger
from runspan._core.privacy.policy import Privacy, capture_mode, captures_tools, with_defaults
from runspan._record.config import observers, options
from runspan._record.config.files import ConfigError, section_in
from runspan._record.mapping.dialects import dialect_of
from runspan._record.telemetry import Telemetry
from runspan._send.sinks import per_run
from runspan._send.sinks.appending import StrPath

_KEYS = ("uses", "as", "options")
_MOST_OBSERVERS = 64


class Preflight(msgspec.Struct):
    """What `preflight` found. It is true if there is no error.

    Each line of `errors`, `warnings` and `notes` names the file and the entry.
    """

    errors: list[str] = []
    warnings: list[str] = []
    notes: list[str] = []

    def __bool__(self) -> bool:
        return not self.errors


class _Entry(NamedTuple):
    """One checked observer. `options` are for `build`, and `delivery` is for `attach`."""

    place: str
    label: str
    build: Callable[..., Any]
    options: dict[str, Any]
    delivery: dict[str, Any]


def preflight(path: StrPath, **telemetry_arguments: Any) -> Preflight:
    """Checks a config file as `load` would, but creates nothing and sends nothing."""
    return _Checker(Path(path), telemetry_arguments).found


def load(path: StrPath, **telemetry_arguments: Any) -> Telemetry:
    """Makes a `Telemetry` with the observers and the privacy policy in a YAML or TOML file.

    `telemetry_arguments` go to `Telemetry`, and a setting in them beats the file's. It raises
    `ConfigError`, which lists every problem.
    """
    checker = _Checker(Path(path), telemetry_arguments)
    if checker.found.errors:
        raise ConfigError("\n".join(checker.found.errors))
    for warning in checker.found.warnings:
        logger.warning("%s", warning)
    for note in checker.found.notes:
        logger.info("%s", note)
    if checker.privacy is not None:
        telemetry_arguments["privacy"] = checker.privacy
    telemetry = Telemetry(**telemetry_arguments)
    for entry in checker.entries:
        try:
            telemetry.attach(_built(entry, telemetry_arguments), name=entry.label, **entry.delivery)
        except Exception as error:
            telemetry.close()
            raise ConfigError(f"{entry.place}: {error}") from error
    return telemetry


def _built(entry: _Entry, telemetry_arguments: dict[str, Any]) -> Any:
    wants = "telemetry_arguments" in inspect.signature(entry.build).parameters
    built = entry.build(
        **entry.options, **({"telemetry_arguments": telemetry_arguments} if wants else {})
    )
    return per_run(built) if hasattr(built, "begin") else built


class _Checker:
    """Checks a whole file as it is made. `found` has the problems, and `entries` the observers."""

    def __init__(self, path: Path, telemetry_arguments: dict[str, Any]) -> None:
        self.found = Preflight()
        self.entries: list[_Entry] = []
        self._folder = path.absolute().parent
        self._labels: set[str] = set()
        self._files = {os.path.realpath(path): "the config itself"}
        self.privacy: Privacy | None = telemetry_arguments.get("privacy")
        try:
            entries, in_file, has_misplaced_privacy = section_in(path)
        except ConfigError as error:
            self.found.errors.append(str(error))
            return
        if has_misplaced_privacy:
            ignored = "its 'privacy' is ignored, because it is not under 'observability'"
            self.found.warnings.append(f"{path}: {ignored}")
        if in_file:
            self.privacy = with_defaults(self.privacy or Privacy(), in_file)
        privacy = self.privacy or Privacy()
        profile = telemetry_arguments.get("profile") or os.environ.get("RUNSPAN_PROFILE")
        by_default = profile in PROFILES and dialect_of(profile, "profile").content_by_default
        mode = capture_mode(privacy, by_default)
        self._content = mode != "NO_CONTENT" or captures_tools(privacy)
        if len(entries) > _MOST_OBSERVERS:
            self.found.errors.append(f"{path}: it has more than {_MOST_OBSERVERS} observers")
            return
        if not (entries or in_file):
            self.found.warnings.append(f"{path}: it has no 'observability.observers'")
        for number, entry in enumerate(entries, 1):
            self._entry(f"{path}: observer {number}", entry)

    def _entry(self, place: str, entry: Any) -> None:
        """Checks one entry of `observers`."""
        if not (isinstance(entry, dict) and isinstance(entry.get("uses"), str)):
            known = ", ".join(observers.BUILT_IN)
            self.found.errors.append(f"{place}: it must be a mapping with 'uses', such as: {known}")
            return
        uses, label, given = entry["uses"], entry.get("as", entry["uses"]), entry.get("options")
        place += f" (uses {uses!r:.60})"
        problems = [
            f"it has no key {k!r:.60}; it has: {', '.join(_KEYS)}" for k in entry if k not in _KEYS
        ]
        if not (isinstance(label, str) and label):
            problems.append("'as' must be a name")
        elif label in self._labels:
            problems.append(f"the label {label!r:.60} is taken; give it another with 'as'")
        else:
            self._labels.add(label)
        try:
            build = observers.find(uses)
            if not isinstance(given, dict | None):
                raise ValueError("'options' must be a mapping")
            known_problems = len(problems)
            own, delivery = options.checked(build, given or {}, self._folder, problems)
            sound = len(problems) == known_problems
            self.entries.append(
                _Entry(place, str(label) if sound and not problems else "", build, own, delivery)
            )
            for file in (value for value in own.values() if isinstance(value, Path)):
                self._file(place, label, file, problems)
            if sound:
                self._own_checks(place, uses, build, own)
        except Exception as error:  # Another package's code may raise anything.
            problems.append(str(error))
        self.found.errors += [f"{place}: {problem}" for problem in problems]

    def _file(self, place: str, label: Any, file: Path, problems: list[str]) -> None:
        """Checks that an observer's file can be written, and that no other observer has it."""
        real = os.path.realpath(file)
        if cause := options.why_unwritable(Path(real)):
            problems.append(f"{file} cannot be written: {cause}")
        elif real in self._files:
            problems.append(f"{file} is shared with {self._files[real]}")
        else:
            self._files[real] = f"the observer {label!r:.60}"
            self.found.notes.append(f"{place}: writes {real}")

    def _own_checks(self, place: str, uses: str, build: Any, own: dict[str, Any]) -> None:
        """Runs the checks that this kind of observer has for its options."""
        if uses in observers.CHECKS:
            for level, text in observers.CHECKS[uses](own, self._content):
                (self.found.notes if level == "note" else self.found.warnings).append(
                    f"{place}: {text}"
                )
        elif hasattr(build, "preflight"):
            self.found.notes += [f"{place}: {note}" for note in build.preflight(**own) or ()]
