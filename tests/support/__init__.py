"""What several test modules use: look-ups, scripted runs and loopback servers."""
