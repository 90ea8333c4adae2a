"""The user's command rules, for a read-only job.

A command that a rule allows runs outside codex's sandbox, so those rules must not apply. The ones that forbid must.
codex takes all the rules in its home or none, so it is given a home that differs from the user's in its rules alone.
"""

import re
from pathlib import Path

from shunter_worker.backends.cli_files import read_small

_RESTRICTION = re.compile(r"""["'](?:forbidden|prompt)["']""")
_RULE_CALL = re.compile(r"\bprefix_rule(?=\s*\()")
# Rules are Starlark programs, so they are filtered as they run.
_FILTER = """\
def restricting_rule(pattern, decision = "allow", **rest):
    if decision != "allow":
        prefix_rule(pattern = pattern, decision = decision, **rest)

"""


def has_restrictions(home: Path) -> bool:
    """Whether any of the user's rules forbids a command, or wants an approval that nobody is there to give."""
    return any(_RESTRICTION.search(read_small(path)) for path in home.glob("rules/*.rules"))


def home_with_restrictions_only(home: Path, scratch: Path) -> Path:
    """A folder with those rules, and with links to the login, the settings and the sessions in `home`."""
    view = scratch / "codex-home"
    (view / "rules").mkdir(parents=True, exist_ok=True)
    for path in home.glob("rules/*.rules"):
        (view / "rules" / path.name).write_text(_FILTER + _RULE_CALL.sub("restricting_rule", read_small(path)))
    (home / "sessions").mkdir(exist_ok=True)  # or codex would make it in the view, where no reader looks
    for entry in home.iterdir():
        if not (view / entry.name).exists():
            (view / entry.name).symlink_to(entry.absolute())
    return view
