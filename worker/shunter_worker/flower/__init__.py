"""Flower, run in this process. It needs the `flower` extra."""
