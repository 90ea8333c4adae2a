"""One adapter for each type of backend, each in the folder that has the type's name."""

from shunter_worker.backends.registry import adapter_for, key_variables

__all__ = ["adapter_for", "key_variables"]
