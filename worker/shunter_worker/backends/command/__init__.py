"""The command backend type."""
