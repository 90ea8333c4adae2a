"""The HTTP API and the dashboard: thin front ends over `AsyncClient`. They need the `web` extra."""
