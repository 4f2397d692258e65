"""Ready-made providers for each destination, and a guard for any span exporter."""

from runspan._send.otlp.guard import guard
from runspan._send.otlp.json_file import JsonFileExporter
from runspan._send.otlp.limits import LIMITS, Limits
from runspan._send.otlp.own_provider import id_generator
from runspan._send.otlp.providers import logger_provider, meter_provider, provider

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
