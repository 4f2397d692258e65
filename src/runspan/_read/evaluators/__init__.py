"""Judges, compares and checks saved runs."""
