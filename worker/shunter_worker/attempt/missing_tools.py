"""Telling a check that could not run from one that ran and failed, and whose fault that is. All of it is pure."""

import re
from dataclasses import dataclass

from shunter_worker.process import Ending, Exit
from shunter_worker.process.types import SHELL_CANNOT_RUN

# How make, npm, yarn and others pass those codes on, under an exit code of their own.
_PASSED_ON = re.compile(r"(?:error|code|status|exit(?:ed)?(?: with)?):? 12[67]\b", re.IGNORECASE)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def _patterns(*sources: str) -> tuple[re.Pattern[str], ...]:
    return tuple(re.compile(source, re.MULTILINE) for source in sources)


# A shell goes on after these, so they count only if the check ended on one.
_SHELL_COMPLAINTS = _patterns(
    r": ([^\s:]+): (?:command |inaccessible or )?not found\s*$",
    r"command not found: (\S+)",
    r"([^\s:]+): (?:bad interpreter|cannot execute|Exec format error)",
    r"^(?:\S*(?:sh|make|env)(?:\[\d+\])?|\S+: (?:line )?\d+): (?:\d+: |line \d+: |exec: )*"
    r"['\u2018]?([^\s:'\u2019]+)['\u2019]?: (?:No such file or directory|Permission denied|Command not found)",
)
_MISSING_TOOLS = _patterns(
    r"^\S*(?:python|pypy)\S*: No module named ([\w.]+)",
    r"Error while finding module specification for '([\w.]+)'",
    r"'minversion' requires (pytest-[\d.]+)",
    r"^\S*(?:pytest|__main__\.py): error: unrecognized arguments: (--[\w-]+)",  # a plugin's option
    r"Failed to spawn: `([^`]+)`",  # uv
    r"no such (?:sub)?command: `([^`]+)`",  # cargo
    r"exec: \"([^\"]+)\": executable file not found",  # Go programs
    r"\bspawn (\S+) ENOENT",  # Node programs
    r"Command \"([^\"]+)\" not found",  # yarn and pnpm
    r"error while loading shared libraries: ([^\s:]+)",
    r"ImportError: (lib[^\s:]+): cannot open shared object file",
    r"\b(JAVA_HOME) (?:environment variable )?is (?:not set and|not defined|set to an invalid)",  # Maven and Gradle
    r"error: linker `([^`]+)` not found",  # rustc
    r"^error: toolchain '([^']+)' is not installed",  # rustup
    r"go\.mod requires (go >= [\d.]+)",
    r"Executable doesn't exist at \S*/ms-playwright/([^/]+)",
)
# These may be what the job is to write. A dotted or relative import is of the project's own code, and is not here.
_MISSING_CODE = _patterns(
    r"(?:ModuleNotFound|Import)Error: No module named '?(\w+)'?\s*$",
    r"Cannot find (?:module|package) '([^./'][^']*)'",
    r"Cannot find module '[^']*/node_modules/([^']+)'",
    r"cannot load such file -- ([\w-]+)",
    r"Missing script: \"?([\w:-]+)",
    r"No rule to make target [`']([^']+)'\.",
    r"(?:can't open file|cannot open) '?(?:/\S*/)?([^\s':]+)'?: (?:\[Errno 2\] )?No such file",
    # The command names a file or a folder that is not there, or runs where its project is not.
    r"Cannot find module '(?:[^']*/)?([^'/]+)'\n(?:\s+at .*\n)+\s+code: .*\n\s+requireStack: \[\]",  # Node's script
    r"^ERROR: file or directory not found: (\S+)",  # pytest
    r"^\S*sh: (?:\d+: |line \d+: )?cd: (?:can't cd to )?([^\s:]+)(?:: No such file or directory)?$",
    r"(?:Could not read|Couldn't find a|NO_IMPORTER_MANIFEST_FOUND\W+No) (package\.json)",
    r"^error: could not find `(Cargo\.toml)`",
    r"(go\.mod) file not found in current directory",
    r"does not contain (main module)",
    r"No targets specified and no (makefile) found",
    r"there is no (POM) in this directory",
)


@dataclass(frozen=True)
class CheckRun:
    """One run of a repository's check."""

    program: str
    """The first word of its command."""
    exit: Exit
    output: str
    """The end of what it printed."""

    @property
    def missing_programs(self) -> set[str]:
        """The programs that it could not find or start."""
        if self.exit.ending is Ending.NOT_STARTED:
            return {self.program}
        text = self.output.rstrip()
        if self.exit.code not in SHELL_CANNOT_RUN and not _PASSED_ON.search(text):
            text = text.rpartition("\n")[2]
        return _names(_SHELL_COMPLAINTS, text) | _names(_MISSING_TOOLS, self.output)

    @property
    def missing(self) -> set[str]:
        """Those, and the libraries and scripts that it could not find."""
        return self.missing_programs | _names(_MISSING_CODE, self.output)

    @property
    def could_not_run(self) -> bool:
        """Whether it failed for want of something, rather than on what it checks."""
        if self.exit.succeeded or self.exit.ending not in (Ending.EXITED, Ending.NOT_STARTED):
            return False
        return self.exit.code in SHELL_CANNOT_RUN or bool(self.missing)


def is_environments_fault(patched: CheckRun, untouched: CheckRun, prompt: str, patch: str) -> bool:
    """Whether no better patch would let the check run, given how it ended with the agent's work and without."""
    if not patched.could_not_run or untouched.exit.succeeded:
        return False
    if not patched.missing:
        return untouched.exit.code == patched.exit.code

    tools = {name for name in patched.missing_programs if not _is_relative_path(name)}
    for name in patched.missing & untouched.missing:
        if name in tools or not _is_asked_for(name, prompt):
            return True
    # With `test && lint`, only a good patch gets as far as the tool that was never there.
    return not untouched.could_not_run and any(not _mentions(patch, name) for name in tools)


def _names(patterns: tuple[re.Pattern[str], ...], text: str) -> set[str]:
    plain = _COLOUR.sub("", text)
    return {name for pattern in patterns for name in pattern.findall(plain)}


def _is_relative_path(name: str) -> bool:
    return "/" in name and not name.startswith("/")


def _is_asked_for(name: str, prompt: str) -> bool:
    """Whether the module or script may be what the agent was to write."""
    return _mentions(prompt, name.removeprefix("./"))


def _mentions(text: str, name: str) -> bool:
    return re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text) is not None
