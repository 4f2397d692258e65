"""Finished traces: reading their formats, the tree, the figures and the page."""
