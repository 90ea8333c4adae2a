"""The text of a first shunter.toml."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from shunter_worker.cli.init.projects import Argv, Project


@dataclass(frozen=True)
class Findings:
    """What `shunter init` found on this machine and in the repository."""

    backends: list[str]
    """The agent CLIs that are installed."""
    sandbox_problem: str | None
    """Why the sandbox does not work here, if it does not."""
    mounts: list[str]
    """What the sandbox must show for the projects' tools to run."""
    archive_url: str
    repo_name: str
    repo_path: str
    projects: list[Project]
    env: dict[str, str]
    """What the projects' tools need in their environment."""
    registry_variables: list[str]
    """The names of those that are set here for the projects' package managers."""

    @property
    def setup(self) -> Argv | None:
        """One command for all the projects."""
        return _joined([command for project in self.projects for command in project.setup])

    @property
    def verify(self) -> Argv | None:
        """One command for all the projects that have tests."""
        return _joined([project.verify for project in self.projects if project.verify])


def render(found: Findings) -> str:
    """The whole file."""
    sections = [_chain(found), _sandbox(found), _archive(found), _repo(found)]
    return "\n\n".join("\n".join(lines) for lines in sections) + "\n"


def _chain(found: Findings) -> list[str]:
    if found.backends:
        return ["# The agent CLIs found here. A job falls back from each to the next.", _line("chain", found.backends)]
    return ["# No agent CLI was found. Install codex, claude or gemini, and list them here.", '# chain = ["claude"]']


def _sandbox(found: Findings) -> list[str]:
    if found.sandbox_problem:
        reason = " ".join(found.sandbox_problem.split())
        return ["[sandbox]", f"# It does not work on this machine yet. {reason}", '# mode = "bubblewrap"']
    lines = [
        "[sandbox]",
        "# Set-up, the agent and verify see the checkout and the system's folders, and nothing else of this machine.",
        _line("mode", "bubblewrap"),
    ]
    if found.mounts:
        lines.append(_line("mounts", found.mounts, "the project's tools, read-only"))
    return lines


def _archive(found: Findings) -> list[str]:
    return ["[archive]", "# Where ended jobs' logs, prompts and patches are kept.", _line("url", found.archive_url)]


def _repo(found: Findings) -> list[str]:
    lines = [f"[repos.{found.repo_name}]", _line("url", found.repo_path)]
    if found.env:
        pairs = ", ".join(f"{name} = {_value(text)}" for name, text in found.env.items())
        lines.append(f"env = {{ {pairs} }}")

    lines.append("# Runs before the agent, with the network. It is reused until it or one of its inputs changes.")
    if found.setup:
        inputs = [pattern for project in found.projects for pattern in project.inputs]
        lines += [_line("setup", found.setup), _line("setup_inputs", inputs)]
    else:
        lines += ['# setup = ["make", "deps"]', '# setup_inputs = ["Makefile"]']
    if found.registry_variables:
        lines.append(_line("setup_pass_env", found.registry_variables, "the agent never gets these"))

    lines.append("# A patch is accepted only if this passes.")
    if found.verify:
        lines.append(_line("verify", found.verify))
        lines.append("# require_green_base = true  # pay for no agent while verify fails without a patch")
    else:
        lines.append('# verify = ["make", "test"]')
    lines.append('# protected = [".github/**"]  # reject a patch that touches these')
    return lines


def _joined(commands: Sequence[Argv]) -> Argv | None:
    if not commands:
        return None
    if len(commands) == 1:
        return commands[0]
    return ["sh", "-c", " && ".join(map(shlex.join, commands))]


def _line(key: str, value: str | list[str], comment: str = "") -> str:
    line = f"{key} = {_value(value)}"
    if comment:
        line += f"  # {comment}"
    return line


def _value(value: str | list[str]) -> str:
    """JSON's texts and lists are TOML's too, except that TOML takes no bare DEL."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
