"""Where a sandbox may connect. Nothing here touches the network."""

import ipaddress
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from shunter.settings.hosts import split_host
from shunter.settings.sections import Settings
from shunter_worker.sandbox.needs import Provider

Address = IPv4Address | IPv6Address

_REDIS_PORT = 6379
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Where a company's own servers are. Loopback and link-local addresses, with the clouds' metadata, are not.
_PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")
# These are reserved for benchmarks and examples. Since they clash with nothing, sites give them to proxies and mirrors.
_BORROWED = ("198.18.0.0/15", "192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32")
_LAN = tuple(map(ipaddress.ip_network, _PRIVATE + _BORROWED))
# Metadata services that lie outside the link-local range.
_METADATA = frozenset(map(ipaddress.ip_address, ("100.100.100.200", "168.63.129.16", "fd00:ec2::254", "fd20:ce::254")))
_PLAIN_PATH = re.compile(r"(/(?!\.\.?(/|$))[\w.:@~-]+)+", re.ASCII)


class Destination(NamedTuple):
    """A host, in lower case and without brackets, and a port."""

    host: str
    port: int

    def __str__(self) -> str:
        if ":" in self.host:
            return f"[{self.host}]:{self.port}"
        return f"{self.host}:{self.port}"

    @classmethod
    def parse(cls, authority: str, default_port: int | None = None) -> "Destination":
        """Raises ValueError unless it names one host, and a port is known."""
        host, port = split_host(authority)
        port = port or default_port
        if port is None or "*" in host:
            raise ValueError(f"{authority!r} is not HOST:PORT")
        return cls(host, port)

    @classmethod
    def of_url(cls, url: str) -> "Destination":
        """Raises ValueError unless it is an http or https URL."""
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https"):
            raise ValueError("only http and https URLs can be used")
        return cls.parse(parts.netloc.rpartition("@")[2], 443 if parts.scheme == "https" else 80)


@dataclass(frozen=True)
class Rules:
    """What one gateway allows."""

    hosts: Sequence[str] = ()
    """As in settings: NAME or NAME:PORT, with wildcards."""
    private_networks: Sequence[str] = ()
    """The addresses, beside public ones, that those names may resolve to."""
    whole_network: bool = False
    """Any host is allowed, on the internet or the local network, but not this host's own loopback."""
    services: Sequence[str] = ()
    """HOST:PORT for each port that is forwarded from the sandbox's loopback."""
    provider: Provider | None = None
    """Where requests that are addressed to the gateway itself go."""
    unneeded_hosts: Sequence[str] = ()
    """Refusals of these are not recorded."""
    redis: Destination | None = None
    """The fleet's Redis, which is refused whatever else is allowed."""

    def allows_name(self, destination: Destination) -> bool:
        """Asked before the name is looked up, since a look-up alone can carry data out."""
        return self.whole_network or matches(destination, self.hosts) or self._is_provider(destination)

    def allows_address(self, destination: Destination, address: Address, own: Collection[Address] = ()) -> bool:
        """Whether an allowed name may lead to this address. `own` has the addresses of this host's interfaces."""
        address = unwrapped(address)
        if self._is_provider(destination):
            return True
        spelt_out = [entry for entry in self.hosts if "*" not in entry]
        if matches(Destination(str(address), destination.port), spelt_out):
            return True
        if any(address in ipaddress.ip_network(network) for network in self.private_networks):
            return True
        if address in _METADATA or address in own:
            return False
        if self.whole_network and any(address in network for network in _LAN):
            return True
        return _is_public(address)

    def _is_provider(self, destination: Destination) -> bool:
        return self.provider is not None and destination == Destination.of_url(self.provider.url)


def matches(destination: Destination, entries: Sequence[str]) -> bool:
    """A star stands for any characters, dots included. An entry without a port has them all."""
    for host, port in map(split_host, entries):
        if fnmatchcase(destination.host, host) and port in (None, destination.port):
            return True
    return False


def unwrapped(address: Address) -> Address:
    """The IPv4 address that an IPv6 one stands for, if it does."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def _is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address) and address.is_site_local:
        return False
    return address.is_global and not address.is_multicast and not address.is_reserved


def may_have_key(provider: Provider, target: str) -> bool:
    """Whether a request's path calls a model. One that a server might read as another path does not."""
    path = target.partition("?")[0]
    base = urlsplit(provider.url).path.rstrip("/")
    if not path.startswith(base):
        return False
    below = path.removeprefix(base)
    return bool(_PLAIN_PATH.fullmatch(below) and re.fullmatch(provider.paths, below))


def redis_destination(settings: Settings) -> Destination | None:
    """Where the fleet's Redis listens, if that is on TCP."""
    parts = urlsplit(settings.redis_url.get_secret_value() if settings.redis_url else "")
    if parts.scheme not in ("redis", "rediss"):
        return None
    return Destination(parts.hostname or "localhost", parts.port or _REDIS_PORT)


def redis_socket(settings: Settings) -> Path | None:
    """Where the fleet's Redis listens, if settings name a Unix socket."""
    parts = urlsplit(settings.redis_url.get_secret_value() if settings.redis_url else "")
    if parts.scheme != "unix":
        return None
    return Path(unquote(parts.path))
