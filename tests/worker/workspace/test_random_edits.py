"""Whatever an agent does, the patch on a fresh clone gives its files, or the warnings name the difference."""

import random
import shlex
from pathlib import PurePath

import pytest

from tests.worker.workspace.repos import applied, contents, sh

FOLDERS = ["", "", "d/", "new dir/", "d/é/", "lib/", "d/__pycache__/"]
NAMES = ["a.txt", "b.txt", "x y", '"q"', "-rf", "*", ":(top)x", "日本", "b\\s", "x.log", "x.auto", "x.bat", "x~"]
CONTENTS = [r"one\n", r"a\r\nb\r\n", r"a\r\nb\nc", r"\0\1\2", r"caf\351\n", "", r"--- a/x\n+++ b/x\n", r"\r"]
BASE = r"""
    printf 'lib/\n*.log\n' > .gitignore; printf '*.auto text=auto\n*.bat eol=crlf\n' > .gitattributes
    echo a > x.auto; printf 'a\r\n' > x.bat; printf '\0' > d/a.txt; ln -s a.txt b.txt
"""


def random_step(rng, files, number):
    """A line of shell, and the file that it hides in git, if any."""
    path = rng.choice(FOLDERS) + rng.choice(NAMES)
    new = shlex.quote(f"./{path}")
    old = shlex.quote(f"./{rng.choice(files)}")
    clear = f"mkdir -p {shlex.quote(f'./{PurePath(path).parent}')}; rm -rf {new}"
    content = f"printf -- '{rng.choice(CONTENTS)}'"
    hidden = f"hidden-{number}"
    commit = f"echo {number} > {hidden}; git add {hidden}; git commit -qm x {hidden}"
    steps = [
        f"{clear}; {content} > {new}",
        f"{clear}; {content} > {new}",
        f"[ -L {old} ] || {content} >> {old}",
        f"{clear}; [ ! -e {old} ] || mv {old} {new}",
        f"rm {old}",
        f"[ -L {old} ] || chmod +x {old}",
        f"{clear}; ln -s {rng.choice(['a.txt', 'nowhere', '/nowhere', '../nowhere'])} {new}",
        "git add -A; git commit -q --allow-empty -m x",
        f"echo {number} > {hidden}; git stash -qu -- {hidden}",
        f"git checkout -qb try-{number}; {commit}; git checkout -q -",
    ]
    step = rng.choice(steps)
    return step, hidden if hidden in step else None


@pytest.mark.parametrize("seed", range(20))
def test_the_patch_gives_the_agents_files_or_the_difference_is_named(check_out, source, seed):
    rng = random.Random(seed)
    source.commit(BASE)
    checkout = check_out()
    hidden = []
    for number in range(10):
        files = sorted(path for path in contents(checkout.path) if not path.startswith(".git"))
        step, hidden_file = random_step(rng, files, number)
        print(step)
        sh(checkout.path, step)
        if hidden_file:
            hidden.append(hidden_file)

    left = contents(checkout.path)
    changes = checkout.changes()
    rebuilt = applied(source, changes.patch)

    named = {name for warning in changes.warnings for name in warning.rpartition(": ")[2].split(", ")}
    different = {path for path in left.keys() | rebuilt.keys() if left.get(path) != rebuilt.get(path)}
    for path in [*different, *hidden]:
        assert named & {path, *(f"{folder}/" for folder in PurePath(path).parents)}, (path, changes.warnings)
    for name in named.difference(hidden):
        assert name in different or name.endswith("/"), f"{name} is named, and is not missing"
