"""The policy that gives gemini a job's access level, and leaves the user's own policies in force."""

import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomli_w

from shunter_worker.backends.base import AgentRequest
from shunter_worker.backends.cli_files import read_small
from shunter_worker.backends.gemini.files import gemini_home
from shunter_worker.backends.reading.value import Value

Rule = dict[str, Any]

POLICY_SETTINGS = ("policyPaths", "adminPolicyPaths")

_READING_TOOLS = (
    "read_file",
    "read_many_files",
    "list_directory",
    "glob",
    "grep_search",
    "google_web_search",
    "update_topic",
)
# It has the lowest priority of the user's own tier, so any rule of theirs comes first.
_ALLOW_SHELL = {"toolName": "run_shell_command", "decision": "allow", "allowRedirection": True, "priority": 0}
_ABOVE_SETTINGS = 900  # what gemini's settings allow counts as a priority below this
_HIGHEST_PRIORITY = 999


def policy_flags(request: AgentRequest) -> list[str]:
    """Writes the policy for a read-only or an edit job, and returns the flags that load it."""
    policy_file = request.scratch / "policy.toml"
    user_paths = listed_paths(request.env, "policyPaths") or [gemini_home(request.env) / "policies"]
    if request.access == "read-only":
        admin_paths = listed_paths(request.env, "adminPolicyPaths")
        users = [*_rules_in(user_paths), *_rules_in(admin_paths)]
        policy_file.write_text(tomli_w.dumps({"rule": _read_only_rules(users, request.backend.mcp_servers)}))
        # It ignores --admin-policy on a host with policies of its own.
        return ["--admin-policy", str(policy_file), "--policy", str(policy_file)]

    policy_file.write_text(tomli_w.dumps({"rule": [_ALLOW_SHELL]}))
    flags = []
    # The flag replaces the user's paths, so they are named again. They go first, as the first rule wins a tie.
    for path in [*user_paths, policy_file]:
        if path.exists():
            flags += ["--policy", str(path)]
    return flags


def _read_only_rules(users: list[Rule], servers: Collection[str]) -> list[Rule]:
    """A list of what is allowed. The user's rules, given from the weakest up, can shorten it but not add to it."""
    rules: list[Rule] = [{"toolName": "*", "decision": "deny"}, {"toolName": _READING_TOOLS, "decision": "allow"}]
    rules += [{"toolName": "*", "mcpName": name, "decision": "allow"} for name in servers]
    for rule in users:
        if rule.get("mcpName") in list(servers):
            rules.append(rule)
        named = rule.get("toolName", [])
        if isinstance(named, str):
            named = [named]
        tools = [tool for tool in _READING_TOOLS if tool in named or "*" in named]
        if tools and "mcpName" not in rule:
            rules.append(rule | {"toolName": tools})
    return [rule | {"priority": min(_ABOVE_SETTINGS + rank, _HIGHEST_PRIORITY)} for rank, rule in enumerate(rules)]


def listed_paths(env: Mapping[str, str], setting: str) -> list[Path]:
    """The files and folders that one of `POLICY_SETTINGS` names."""
    # Its settings may hold comments, so they are searched and not parsed.
    listed = re.search(rf'"{setting}"\s*:\s*(\[[^\]]*\])', read_small(gemini_home(env) / "settings.json"))
    if not listed:
        return []
    paths = [Path(path.text) for path in Value.parse(listed[1]) if path.text]
    return [Path(env.get("HOME", "~"), *path.parts[1:]) if path.parts[:1] == ("~",) else path for path in paths]


def _rules_in(paths: list[Path]) -> list[Rule]:
    """The rules of these files and folders, from the weakest up. Of two equals, the one that denies is the stronger."""
    rules = []
    for file in _policy_files(paths):
        with suppress(tomllib.TOMLDecodeError):  # gemini skips such a file too
            rules += [rule for rule in Value(tomllib.loads(read_small(file)))["rule"] if isinstance(rule.raw, dict)]
    rules.sort(key=lambda rule: (rule["priority"].count, rule["decision"].text != "allow"))
    return [rule.raw for rule in rules if rule["decision"].text in ("allow", "deny", "ask_user")]


def _policy_files(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            yield from sorted(path.glob("*.toml"))
        else:
            yield path
