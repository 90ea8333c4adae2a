"""From the fleet's findings to a few messages for its operators. `background/notifier.py` runs it."""
