"""A sandbox's only way out: an HTTP proxy, the provider's API with its key added, and forwarded services."""
