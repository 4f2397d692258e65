"""The hub: order, queues, time-outs and counts, between a run and its sinks."""
