"""What an agent inherits from the worker: a small base, and what its backend's settings name."""

import os
import re
from collections.abc import Iterable, Mapping

from shunter.model.backend_types import BACKEND_TYPES
from shunter.settings.backends import BackendSettings
from shunter.settings.sections import Settings

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
# What any program needs to find its tools, speak the right language and reach the network.
_BASE = frozenset(
    {"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "LANG", "LANGUAGE"}
    | {"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"}
    | {*_PROXIES, *map(str.lower, _PROXIES)}
)


def inherited(source: Mapping[str, str], names: Iterable[str] = ()) -> dict[str, str]:
    """The base variables of `source`, and the named ones.

    Shunter's own variables, the Redis URL among them, are withheld even if named.
    """
    wanted = _BASE | {name for name in names if not name.startswith("SHUNTER_")}
    return {name: value for name, value in source.items() if name in wanted or name.startswith("LC_")}


def for_backend(backend: BackendSettings, source: Mapping[str, str]) -> dict[str, str]:
    """What the backend inherits from `source`, and over that what its settings set outright."""
    env = inherited(source, backend.pass_env)
    home_variable = BACKEND_TYPES[backend.type].home_variable
    # A backend with a HOME of its own is meant to use the login that is there.
    if home_variable and source.get(home_variable) and "HOME" not in backend.env:
        env[home_variable] = os.path.abspath(source[home_variable])  # the CLI runs in another folder
    return env | backend.env


def dropped(settings: Settings, name: str, source: Mapping[str, str]) -> str | None:
    """A warning that names the variables of `source` which would steer the backend's CLI, but do not reach it."""
    backend = settings.backends[name]
    pattern = BACKEND_TYPES[backend.type].steering_variables
    if pattern is None:
        return None
    # One that another backend asks for was exported for that one.
    given = set(backend.env).union(*(other.pass_env for other in settings.backends.values()))
    names = sorted(key for key, value in source.items() if value and key not in given and re.fullmatch(pattern, key))
    if not names:
        return None
    return f"Set here, but not given to {name} unless pass_env under [backends.{name}] says so: {', '.join(names)}."
