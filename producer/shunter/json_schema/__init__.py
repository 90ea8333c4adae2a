"""Vetting a JSON Schema, and validating a value under it."""
