"""The sending wing: the one queue, OTLP routes, sinks and back ends."""
