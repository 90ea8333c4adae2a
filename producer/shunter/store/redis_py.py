"""The three calls that differ between releases of redis-py. shunter-client runs on any from 5.0."""

import inspect
from typing import Any

import redis
from redis.connection import AbstractConnection


def _takes(function: Any, parameter: str) -> bool:
    return parameter in inspect.signature(function).parameters


UNNAMED: dict[str, Any] = {"lib_name": None, "lib_version": None}
"""The options of a connection that does not first spend a round trip on naming its library."""
if _takes(AbstractConnection.__init__, "driver_info"):
    UNNAMED = {"driver_info": None}

_COMMAND_NAME = inspect.signature(redis.ConnectionPool.get_connection).parameters.get("command_name")
_NEEDS_COMMAND_NAME = _COMMAND_NAME is not None and _COMMAND_NAME.default is inspect.Parameter.empty
READ_TAKES_TIMEOUT = _takes(AbstractConnection.read_response, "timeout")
"""If not, one read can be given more time only through its socket."""


def get_connection(pool: Any) -> Any:
    """A connection of the pool. Later releases warn of the argument that earlier ones require."""
    if _NEEDS_COMMAND_NAME:
        return pool.get_connection("EVALSHA")
    return pool.get_connection()
