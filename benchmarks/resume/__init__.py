"""What resuming saves, and what checkpoints cost: `python -m benchmarks.resume`."""
