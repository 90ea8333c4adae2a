"""Schedules: what a caller may ask for, when they tick, and the jobs that they make."""
