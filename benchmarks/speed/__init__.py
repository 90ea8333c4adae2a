"""Shunter beside plain Celery, RQ, Dramatiq and a bare thread pool: `python -m benchmarks.speed`."""
