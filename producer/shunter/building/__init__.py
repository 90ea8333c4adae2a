"""Carrying out a tracker: planning its jobs, reading how they stand, and writing that back."""
