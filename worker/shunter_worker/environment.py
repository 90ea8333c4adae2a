"""What an agent inherits from the worker: a small base, and what its backend's settings name."""

from collections.abc import Iterable, Mapping

from shunter.settings.sections import BackendSettings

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
    return inherited(source, backend.pass_env) | backend.env
