"""The mapper: events as spans, metrics and log records."""
