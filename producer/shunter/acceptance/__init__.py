"""Markdown scenarios, run through `Client`."""
