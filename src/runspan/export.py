"""Ready-made providers for each destination, and a guard for any span exporter."""

from runspan.export.guard import guard
from runspan.export.json_file import JsonFileExporter
from runspan.export.limits import LIMITS, Limits
from runspan.export.own_provider import id_generator
from runspan.export.providers import logger_provider, meter_provider, provider

__all__ = [
    "LIMITS",
    "JsonFileExporter",
    "Limits",
    "guard",
    "id_generator",
    "logger_provider",
    "meter_provider",
    "provider",
]
