"""From a caller's request to a job that can be stored."""
