"""Commands that need the worker. `shunter.cli` imports them by name."""
