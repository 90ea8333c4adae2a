"""Telling from a command's output that codex denied it. Its sandbox says nothing: the command only gets an error."""

import re

from shunter_worker.backends.base import AgentRequest

_SEARCHED_CHARS = 2000  # at each end of the output
_WRITE_ERROR = re.compile(r"Read-only file system|\bEROFS\b|Operation not permitted|\bEPERM\b", re.IGNORECASE)
_NETWORK_ERROR = re.compile(
    r"Could(?: not|n't) (?:resolve|connect)|Failed to (?:connect|resolve|lookup address|establish a new connection)"
    r"|unable to resolve host|failure in name resolution|Name or service not known|Network is unreachable"
    r"|\b(?:EAI_AGAIN|ENOTFOUND|ENETUNREACH)\b",
    re.IGNORECASE,
)
_QUIET_NETWORK_FAILURES = {("curl", 6), ("curl", 7), ("wget", 4)}  # a program, and its exit code
_HIDES_AN_EXIT_CODE = re.compile(r"[|;\n]")
_REJECTED = re.compile(r"(?:patch|command) rejected: .*|(?<=` )rejected: [^\"\\]*|Rejected\((?!.*` rejected: ).*")


def rejection(output: str) -> str | None:
    """codex's own reason, if the output says that it refused to start the call."""
    found = _REJECTED.search(output[:_SEARCHED_CHARS].partition("\n")[0])
    return found[0] if found else None


def sandbox_denial(request: AgentRequest, command: str, exit_code: int, output: str) -> str | None:
    """The error by which the sandbox stopped a command, if it seems to have."""
    if request.access == "unsafe" or request.contained:
        return None
    if exit_code:
        lines = f"{output[:_SEARCHED_CHARS]}\n{output[-_SEARCHED_CHARS:]}".splitlines()
    elif _HIDES_AN_EXIT_CODE.search(command):
        lines = output[-_SEARCHED_CHARS:].strip().splitlines()[-2:]  # earlier ones may be a file that it showed
    else:
        return None
    for line in reversed(lines):
        if _WRITE_ERROR.search(line):
            return line.strip()
        if _NETWORK_ERROR.search(line):
            return f"no network: {line.strip()}"
    if any((word, exit_code) in _QUIET_NETWORK_FAILURES for word in command.split()):
        return "no network"
    return None
