"""Turns the engine's events into spans, metrics and log records."""
