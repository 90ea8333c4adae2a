"""Flower, and what workers tell it. Only `server`, `handlers` and `table` need the `flower` extra."""
