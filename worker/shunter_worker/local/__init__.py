"""Shunter on one machine: what a command starts for itself when no Redis URL is set, and `shunter up`."""
