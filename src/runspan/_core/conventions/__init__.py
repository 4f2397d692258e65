"""The attribute names of the GenAI conventions and of other tracers, and profiles."""
