"""How settings name the hosts and the services that a sandbox may reach."""

import ipaddress
import re
from typing import NamedTuple

GATEWAY_PORT = 17128
"""Where the gateway listens inside every sandbox. Few programs want this port, and the kernel hands out higher ones."""

_ENTRY = re.compile(r"(?:\[(?P<address>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_*-]+(?:\.[a-z0-9_*-]+)*)\.?)(?::(?P<port>\d+))?")
_LOWEST_UNPRIVILEGED_PORT = 1024
_HIGHEST_PORT = 65535


class HostPort(NamedTuple):
    """A host in lower case, with no brackets and no final dot."""

    host: str
    port: int | None
    """None if none was given."""


def split_host(entry: str) -> HostPort:
    """Reads NAME, NAME:PORT or [IPV6]:PORT. Raises ValueError for anything else."""
    parts = _ENTRY.fullmatch(entry.lower())
    if parts is None or not entry.isascii():
        raise ValueError(f"{entry!r} is not NAME or NAME:PORT, such as *.example.com or [2001:db8::1]:443")
    host = parts["name"] or str(ipaddress.IPv6Address(parts["address"]))
    if parts["port"] is None:
        return HostPort(host, None)
    port = int(parts["port"])
    if not 0 < port <= _HIGHEST_PORT:
        raise ValueError(f"the port of {entry!r} is not between 1 and {_HIGHEST_PORT}")
    return HostPort(host, port)


def check_hosts(entries: tuple[str, ...]) -> tuple[str, ...]:
    """Refuses an entry that could never match, such as a URL."""
    for entry in entries:
        split_host(entry)
    return entries


def check_services(entries: tuple[str, ...]) -> tuple[str, ...]:
    """Refuses a service that could not have its own port on a sandbox's loopback."""
    taken = {GATEWAY_PORT}
    for entry in entries:
        host, port = split_host(entry)
        if port is None or "*" in host:
            raise ValueError(f"{entry!r} must be one host and its port, such as 127.0.0.1:5432")
        if port < _LOWEST_UNPRIVILEGED_PORT:
            raise ValueError(f"nothing in a sandbox may listen on a port below 1024, as {entry!r} would have to")
        if port in taken:
            raise ValueError(f"the port of {entry!r} is taken inside the sandbox, by another service or the gateway")
        taken.add(port)
    return entries


def check_networks(entries: tuple[str, ...]) -> tuple[str, ...]:
    """Refuses what is neither an address nor a network such as 10.0.0.0/8."""
    for entry in entries:
        ipaddress.ip_network(entry)
    return entries
