"""What every wing shares: events, the conventions, model APIs, privacy and redaction."""
