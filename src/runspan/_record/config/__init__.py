"""Reads config files, and builds the observers that they list."""
