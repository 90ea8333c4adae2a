"""From a URL to a Redis connection pool, and from Redis's errors to ours."""

import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import SplitResult, parse_qs, unquote, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.connection import URL_QUERY_ARGUMENT_PARSERS, to_bool
from redis.retry import Retry
from redis.sentinel import Sentinel

from shunter.errors import InvalidSettings, StoreUnavailable
from shunter.store.redis_py import UNNAMED
from shunter.store.slow_links import patient

_T = TypeVar("_T")

FORMAT = 1
"""The version of the store's layout. `lua/lib/keys.lua` holds the same number, and checks it."""
_RETRY_SECONDS = 0.2
_SCHEMES = ("redis", "rediss", "unix", "sentinel", "sentinels")
_OPTIONS = re.compile(r"\?\w+=.*", re.DOTALL)
_TIMEOUTS: dict[str, Any] = {"socket_connect_timeout": 2, "socket_timeout": 5}
_SENTINEL_CAUSES = {
    "AuthenticationError": "a sentinel refused the login (set sentinel_username and sentinel_password)",
    "NoPermissionError": "a sentinel's user may not run SENTINEL MASTERS",
    "CERTIFICATE_VERIFY_FAILED": "a sentinel's certificate could not be verified (set ssl_ca_certs)",
}
_ACL_HINT = "Grant it with ACL SETUSER. docs/redis.md has the least that Shunter needs."


class OutOfMemory(StoreUnavailable):
    """Redis answers, but has reached its `maxmemory` and takes no new work. Waiting is unlikely to help."""


def make_pool(url: str, *, decode: bool = True) -> redis.ConnectionPool:
    """A pool that has not connected yet. It never retries: callers know which calls are safe to repeat."""
    scheme = url.partition("://")[0]
    if scheme not in _SCHEMES:
        raise InvalidSettings("The Redis URL must start with " + ", ".join(f"{name}://" for name in _SCHEMES))
    options: dict[str, Any] = _TIMEOUTS | {
        "decode_responses": decode,
        "protocol": 2,
        **UNNAMED,
        "retry": Retry(NoBackoff(), 0),
        "max_connections": 10_000,
    }
    try:
        if scheme in ("sentinel", "sentinels"):
            pool = _sentinel_pool(url, options)
        else:
            pool = redis.ConnectionPool.from_url(url, **options)
        pool.connection_class = patient(pool.connection_class)
        pool.connection_class(**pool.connection_kwargs)  # refuses unknown options now, not at first use
    except (ValueError, TypeError, redis.RedisError):
        # The library's message may quote a piece of the password.
        raise InvalidSettings(
            "The Redis URL is malformed: check its port, database number and options",
            hint="Percent-encode special characters in a password.",
        ) from None
    return pool


def _sentinel_pool(url: str, options: dict[str, Any]) -> redis.ConnectionPool:
    """`sentinel://[user:password@]host:port[,host:port][/master][/db]`, or Celery's list joined by `;`.

    `sentinels://`, or any `ssl_` option, means TLS to the sentinels and to the master.
    """
    urls = [urlsplit(part) for part in url.split(";")]
    path = [piece for piece in urls[-1].path.split("/") if piece]
    query = {name: values[-1] for url in urls for name, values in parse_qs(url.query).items()}

    database = 0
    if path and path[-1].isdigit():
        database = int(path.pop())
    master = "mymaster"
    if path:
        master = unquote(path[0])
    master = query.pop("master_name", master)
    sentinel_options = _TIMEOUTS | {
        "username": query.pop("sentinel_username", None),
        "password": query.pop("sentinel_password", None),
        "retry": options["retry"],
    }
    tls = _tls_options(urls[0].scheme, query)

    sentinel = Sentinel(_sentinel_addresses(urls), sentinel_kwargs=sentinel_options | tls)
    login: dict[str, Any] = {
        "username": unquote(urls[0].username or "") or None,
        "password": unquote(urls[0].password or "") or None,
    }
    pool: redis.ConnectionPool = sentinel.master_for(master, db=database, **options | login | tls).connection_pool
    return pool


def _tls_options(scheme: str, query: dict[str, str]) -> dict[str, Any]:
    """The rest of a Sentinel URL's options, which are those of `rediss://` and are read in the same way."""
    if any(name != "ssl" and not name.startswith("ssl_") for name in query):
        raise ValueError("unknown option")
    parsers: Mapping[str, Any] = URL_QUERY_ARGUMENT_PARSERS
    options = {name: parsers.get(name, str)(value) for name, value in query.items()}
    wanted = to_bool(options.pop("ssl", None))  # type: ignore[no-untyped-call]
    if wanted or options or scheme == "sentinels":
        options["ssl"] = True
    return options


def _sentinel_addresses(urls: list[SplitResult]) -> list[tuple[str, int]]:
    addresses = []
    for url in urls:
        _login, _, hosts = url.netloc.rpartition("@")
        for host in hosts.split(","):
            parts = urlsplit(f"//{host}")
            addresses.append((parts.hostname or "localhost", parts.port or 26379))
    return addresses


def address(url: str) -> str:
    """The URL without its login or options, for messages."""
    scheme, _, rest = url.partition("://")
    rest = _OPTIONS.sub("", rest)  # these first, since a password among them may hold an `@`
    _login, _, rest = rest.rpartition("@")
    location, _, _ = rest.partition("?")
    return f"{scheme}://{location}"


@contextmanager
def translated(url: str) -> Iterator[None]:
    """Turns redis-py's errors into Shunter's, which say what to do and never quote the password."""
    try:
        yield
    except redis.AuthenticationError:
        raise StoreUnavailable(
            f"Redis at {address(url)} refused the login", hint="Check the user name and password in SHUNTER_REDIS_URL."
        ) from None
    except (redis.ConnectionError, redis.TimeoutError, redis.InvalidResponse) as error:
        raise StoreUnavailable(
            f"Cannot reach Redis at {address(url)}: {_cause(error)}",
            hint="Check SHUNTER_REDIS_URL, and that Redis is running.",
        ) from None
    except redis.ResponseError as error:
        raise _refusal(address(url), error) from None


def _cause(error: redis.RedisError) -> str:
    if isinstance(error, redis.sentinel.MasterNotFoundError):
        # The message lists each sentinel's own error, among the options of its connection.
        for sign, cause in _SENTINEL_CAUSES.items():
            if sign in str(error):
                return f"no master found, as {cause}"
        return "no master found"
    # The last sentence is the cause. Those before it repeat the address.
    sentences = str(error).rstrip(".").split(". ")
    return sentences[-1]


def _refusal(where: str, error: redis.ResponseError) -> Exception:
    """The error to raise when Redis was reached, but would not do as asked."""
    text = str(error)
    if "SHUNTER_FORMAT" in text:
        found = text.partition("SHUNTER_FORMAT")[2].split()[0]
        message = f"The store at {where} has format {found}, and this Shunter reads format {FORMAT}"
        return InvalidSettings(message, hint="Upgrade Shunter.", code="store_format")
    if "SHUNTER_ACL" in text:
        return forbidden(where, text.split("|")[1])
    if isinstance(error, redis.exceptions.NoPermissionError) or "ACL" in text or "user executing the script" in text:
        return forbidden(where, text[:200])
    if isinstance(error, redis.OutOfMemoryError) or "maxmemory" in text:
        hint = "Accepted jobs still run. Raise its maxmemory, set [archive], or free some with `shunter purge`."
        return OutOfMemory(f"Redis at {where} is out of memory", hint=hint, code="store_full")
    if "MISCONF" in text:
        hint = "Free space on Redis's disk."
        return StoreUnavailable(f"Redis at {where} cannot write to its disk", hint=hint, code="store_full")
    return StoreUnavailable(f"Redis at {where} refused a command: {text[:200]}")


def forbidden(where: str, what: str) -> StoreUnavailable:
    """The error for something that the ACL of Shunter's Redis user does not allow."""
    message = f"The ACL of this user of Redis at {where} lacks a permission: {what}"
    return StoreUnavailable(message, hint=_ACL_HINT, code="store_forbidden")


def retry_while_unavailable(
    call: Callable[[], _T],
    seconds: float,
    *,
    give_up: threading.Event | None = None,
    on_outage: Callable[[StoreUnavailable], object] | None = None,
) -> _T:
    """Repeats a call for as long as Redis is unavailable: up to `seconds`, or until `give_up` is set.

    `on_outage` is told of the first failure. The last one is raised. A full Redis is not waited for.
    """
    give_up = give_up or threading.Event()
    give_up_at = time.monotonic() + seconds
    reported = False
    while True:
        try:
            return call()
        except OutOfMemory:
            raise
        except StoreUnavailable as error:
            if on_outage and not reported:
                on_outage(error)
                reported = True
            if time.monotonic() >= give_up_at or give_up.wait(_RETRY_SECONDS):
                raise
