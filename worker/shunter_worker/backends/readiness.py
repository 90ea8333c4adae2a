"""Whether a backend could run here, found without running it."""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence

from shunter.model.pools import backends_of
from shunter.settings.backends import BackendSettings
from shunter.settings.sections import Settings
from shunter_worker import environment
from shunter_worker.backends.registry import adapter_for


def find_program(backend: BackendSettings, env: Mapping[str, str]) -> str | None:
    """The path of the backend's program, as its own PATH finds it."""
    return shutil.which(os.path.expanduser(backend.command[0]), path=env.get("PATH", os.defpath))


def no_usable_backend(settings: Settings, chain: Sequence[str]) -> str | None:
    """A warning if no backend of the chain looks usable. A login can hide in a keychain, so the job still runs."""
    troubles = []
    for name in backends_of(chain, settings.pool_members):
        backend = settings.backends.get(name)
        if backend is None:
            return None  # submitting the job reports an unknown name better
        env = environment.for_backend(backend, os.environ)
        if not find_program(backend, env):
            troubles.append(f"{name} is not installed")
        elif not adapter_for(backend.type).credential(backend, env).found:
            troubles.append(f"{name} does not seem to be logged in")
        else:
            return None
    return f"No agent of the chain is ready: {', and '.join(troubles)}."


def dropped_variables(settings: Settings, names: Iterable[str]) -> list[str]:
    """A warning for each of these backends that is installed, and does not get variables that were meant for it."""
    warnings = []
    for name in backends_of(names, settings.pool_members):
        backend = settings.backends.get(name)
        if backend and find_program(backend, environment.for_backend(backend, os.environ)):
            warnings.append(environment.dropped(settings, name, os.environ))
    return [warning for warning in warnings if warning]


def anchored(backend: BackendSettings) -> BackendSettings:
    """`./agent.sh` means the one in the worker's folder, not in each attempt's empty one."""
    program, *arguments = backend.command
    if os.sep not in program:
        return backend
    absolute = os.path.abspath(os.path.expanduser(program))
    return backend.model_copy(update={"command": (absolute, *arguments)})
