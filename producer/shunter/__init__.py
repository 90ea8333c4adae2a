"""A durable job queue for coding-agent CLIs."""
