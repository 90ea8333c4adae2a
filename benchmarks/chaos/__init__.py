"""A seeded chaos run: `python -m benchmarks.chaos --jobs N --seed S`."""
