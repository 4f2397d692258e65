"""The recording wing: the engine, scopes, the mapping to spans, and integrations."""
