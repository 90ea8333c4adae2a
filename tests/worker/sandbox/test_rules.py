"""The gateway's decisions and the settings behind them, with no network."""

from ipaddress import ip_address

import pytest
from pydantic import ValidationError

from shunter import Settings
from shunter_worker.sandbox.gateway.rules import Destination, Rules, may_have_key
from shunter_worker.sandbox.gateway.upstream import Upstream
from shunter_worker.sandbox.needs import Provider

NAME = Destination("packages.example.com", 443)
THIS_HOST = ["127.0.0.1", "127.8.9.1", "0.0.0.0", "::1", "::", "::ffff:127.0.0.1", "::127.0.0.1", "2002:7f00:1::"]
NEVER = ["169.254.1.1", "fe80::1", "::ffff:169.254.1.1", "64:ff9b::a9fe:101", "224.0.0.1", "ff0e::1", "fec0::1"]
NEVER += ["192.0.0.1", "240.0.0.1", "255.255.255.255"]
LAN = ["10.1.2.3", "172.16.0.1", "192.168.1.1", "100.64.0.1", "fd00::1", "::ffff:10.1.2.3", "64:ff9b::a01:203"]
LAN += ["198.19.0.1", "192.0.2.1", "198.51.100.1", "203.0.113.1", "2001:db8::1"]
PUBLIC = ["93.184.215.14", "2606:2800:21f::1", "::ffff:93.184.215.14", "64:ff9b::5db8:d70e"]


@pytest.mark.parametrize(
    ("entry", "authority", "allowed"),
    [
        ("example.com", "example.com:8443", True),
        ("Example.com", "EXAMPLE.COM.:443", True),
        ("example.com", "www.example.com:443", False),
        ("example.com", "example.com.example.org:443", False),
        ("example.com:443", "example.com:22", False),
        ("*.example.com", "a.b.example.com:443", True),
        ("*.example.com", "example.com:443", False),
        ("*.example.com", "notexample.com:443", False),
        ("*:443", "example.org:443", True),
        ("[2001:db8::1]:443", "[2001:DB8:0::1]:443", True),
    ],
)
def test_a_name_is_allowed_by_an_entry(entry, authority, allowed):
    assert Rules(hosts=[entry]).allows_name(Destination.parse(authority)) == allowed


@pytest.mark.parametrize("address", THIS_HOST + NEVER + LAN + PUBLIC)
def test_a_name_leads_only_to_public_addresses_and_set_up_also_to_the_local_network(address):
    assert Rules(hosts=["*"]).allows_address(NAME, ip_address(address)) == (address in PUBLIC)
    assert Rules(whole_network=True).allows_address(NAME, ip_address(address)) == (address in PUBLIC + LAN)


def test_the_hosts_own_interfaces_count_as_its_loopback():
    for address in map(ip_address, (LAN[0], PUBLIC[0])):
        assert not Rules(whole_network=True).allows_address(NAME, address, own={address})


def test_settings_allow_a_private_address_by_its_network_by_itself_or_as_the_provider():
    address = ip_address("::ffff:10.1.2.3")
    assert Rules(private_networks=["fd00::/8", "10.0.0.0/8"]).allows_address(NAME, address)
    assert Rules(hosts=["10.1.2.3:443"]).allows_address(NAME, address)
    assert Rules(provider=Provider(f"https://{NAME.host}/v1", "", ())).allows_address(NAME, address)
    assert not Rules(hosts=["10.*", "10.1.2.3:80"], private_networks=["10.9.0.0/16"]).allows_address(NAME, address)


@pytest.mark.parametrize(
    ("target", "given"),
    [
        ("/v1/messages?beta=true", True),
        ("/v1/models/a-1.5", True),
        ("/v1/files", False),
        ("/v1/messages/../files", False),
        ("/v1/models/..", False),
        ("/v1/models/%2e%2e%2ffiles", False),
        ("/v1/models/a;b", False),
        ("/v1x/messages", False),
        ("/messages", False),
    ],
)
def test_the_key_is_for_the_providers_paths_only(target, given):
    assert may_have_key(Provider("https://api.example.com/v1/", "/messages|/models/[^/]+", ()), target) == given


@pytest.mark.parametrize(
    ("no_proxy", "host", "proxied"),
    [
        ("", "example.com", True),
        ("", "127.0.0.1", False),
        ("*", "example.com", False),
        (".example.com, other", "a.example.com", False),
        ("example.com:80", "example.com", True),
        ("10.0.0.0/8", "10.1.2.3", False),
        ("10.0.0.0/8,,/", "example.com", True),
    ],
)
def test_the_workers_proxy_is_used_unless_no_proxy_says_otherwise(no_proxy, host, proxied):
    upstream = Upstream({"HTTPS_PROXY": "proxy.example.com:3128", "no_proxy": no_proxy})
    assert upstream.proxy_for(Destination(host, 443), "https") == ("http://proxy.example.com:3128" if proxied else None)


@pytest.mark.parametrize(
    ("sandbox", "repo", "words"),
    [
        ({"hosts": ["https://example.com"]}, {}, "is not NAME or NAME:PORT"),
        ({"hosts": ["example.com:70000"]}, {}, "between 1 and 65535"),
        ({"mounts": ["tools"]}, {}, "absolute path"),
        ({"mounts": ["/opt/.."]}, {}, "of its own"),
        ({"private_networks": ["intranet"]}, {}, "network"),
        ({"memory_bytes": 0}, {}, "greater than 0"),
        ({}, {"hosts": [""]}, "is not NAME"),
        ({}, {"services": ["db.example.com"]}, "one host and its port"),
        ({}, {"services": ["127.0.0.1:80"]}, "below 1024"),
        ({}, {"services": ["a.example.com:5432", "b.example.com:5432"]}, "is taken"),
    ],
)
def test_settings_that_could_never_work_are_refused(sandbox, repo, words):
    with pytest.raises(ValidationError, match=words):
        Settings.model_validate({"sandbox": sandbox, "repos": {"a": {"url": "a", **repo}}})
