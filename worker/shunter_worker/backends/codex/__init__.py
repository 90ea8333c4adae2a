"""The codex backend type."""
