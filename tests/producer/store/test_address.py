"""Errors name Redis by its address, and the HTTP API gives them to any caller."""

import pytest

from shunter.store.connection import address


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("redis://user:hunter@2@host:6380/1", "redis://host:6380/1"),
        ("redis://:12?34@host", "redis://host"),
        ("rediss://:hunter2@host?ssl_ca_certs=ca.pem", "rediss://host"),
        ("unix:///run/redis.sock?db=1&password=hun@ter2", "unix:///run/redis.sock"),
        ("sentinel://:hunter2@one,two/main?sentinel_password=hun@ter2", "sentinel://one,two/main"),
    ],
)
def test_no_part_of_a_password_is_shown_wherever_the_url_has_it(url, shown):
    assert address(url) == shown
