"""What jobs of real size cost in memory: `python -m benchmarks.size`."""
