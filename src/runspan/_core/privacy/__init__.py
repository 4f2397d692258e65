"""The gate, which decides what may leave: switches, copying, redaction and limits."""
