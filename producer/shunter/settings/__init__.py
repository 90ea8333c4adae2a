"""The sections of shunter.toml, and loading them."""
