"""Periodic work that every worker does beside its attempts."""
