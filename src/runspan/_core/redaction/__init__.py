"""Finds secrets and personal data in text and in plain data, and removes them."""
