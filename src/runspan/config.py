"""Builds a `Telemetry` from the observers that a YAML or TOML file lists."""

from runspan.config.files import ConfigError
from runspan.config.loading import Preflight, load, preflight

__all__ = ["ConfigError", "Preflight", "load", "preflight"]
