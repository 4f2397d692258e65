"""Turns files, coding agents' sessions and back ends' replies into spans."""
