"""Host names and addresses of a server. It needs no extra, so Flower's server uses it too."""

import ipaddress


def is_loopback(host: str) -> bool:
    """Whether the host is this machine alone. An IPv6 address may be in brackets. No name is looked up."""
    if host.lower() == "localhost":
        return True
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def server_url(host: str, port: int) -> str:
    """The address to open for a server that listens there."""
    if ":" in host:  # IPv6
        return f"http://[{host}]:{port}"
    return f"http://{host}:{port}"
