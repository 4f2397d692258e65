"""Builds a `Telemetry` from the observers that a YAML or TOML file lists."""

from runspan._record.config.files import ConfigError
from runspan._record.config.loading import Preflight, load, preflight

__all__ = ["ConfigError", "Preflight", "load", "preflight"]
