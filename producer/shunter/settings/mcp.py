"""`[backends.NAME.mcp_servers.SERVER]`: a server whose tools the backend's agents may use."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

ServerName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9]+([_-][A-Za-z0-9]+)*$", max_length=32)]
"""It becomes part of each tool's name, which the CLIs join with underscores."""
_Variable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [value]
    return value


def _check_inherited(name: str) -> str:
    if name.startswith("SHUNTER_"):
        raise ValueError("Shunter's own variables are passed to no program")
    return name


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or re.search(r"[\s@?#]", url):
        raise ValueError("must be an http:// or https:// address with no login and no query; put secrets in headers")
    _ = parts.port  # raises if it is no port
    return url


_Inherited = Annotated[_Variable, AfterValidator(_check_inherited)]


class McpServer(BaseModel):
    """A program that the CLI starts, or an address that it calls."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, hide_input_in_errors=True)

    command: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = ()
    """The program, alone or with its arguments. It speaks MCP on its standard input and output."""
    args: tuple[str, ...] = Field(default=(), repr=False)
    """More arguments for it."""
    env: dict[_Variable, str] = Field(default={}, repr=False)
    """Variables to set for it, and not for the agent."""
    pass_env: tuple[_Inherited, ...] = ()
    """Variables that it inherits from the worker, and the agent does not."""
    url: Annotated[str, AfterValidator(_check_url)] | None = None
    """In place of `command`: a server that speaks streamable HTTP."""
    headers: dict[str, str] = Field(default={}, repr=False)
    """Sent with each request to `url`."""
    token_env: _Inherited | None = None
    """The worker's variable that holds a bearer token for `url`."""

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        if self.url and (self.args or self.env or self.pass_env):
            raise ValueError("args, env and pass_env go with command")
        if self.command and (self.headers or self.token_env):
            raise ValueError("headers and token_env go with url")
        return self

    @property
    def argv(self) -> tuple[str, ...]:
        """The whole command; empty for a `url`."""
        return (*self.command, *self.args)

    def variables(self, source: Mapping[str, str]) -> dict[str, str]:
        """What its program is given. `source` is the worker's environment."""
        return {name: source[name] for name in self.pass_env if name in source} | self.env

    def all_headers(self, source: Mapping[str, str]) -> dict[str, str]:
        """`headers`, with the token."""
        token = source.get(self.token_env or "", "").strip()
        if not token:
            return self.headers
        return {**self.headers, "Authorization": f"Bearer {token}"}
