"""The claude backend type."""
