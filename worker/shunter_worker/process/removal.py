"""Removing whatever an agent left in a folder."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path


def remove_tree(path: Path) -> None:
    """Remove a folder, with read-only or very deep ones inside it. Never follows a link, and never raises."""
    # The cheapest way first: most folders are empty, and a link must be removed as a link.
    for remove in (os.rmdir, os.unlink, shutil.rmtree):
        try:
            remove(path)
            return
        except FileNotFoundError:
            if remove is not shutil.rmtree or not os.path.lexists(path):  # rmtree may have missed only a file
                return
        except (OSError, RecursionError):
            pass
    # Only folders are made writable: a file may be a hard link into a package manager's store.
    target = os.path.abspath(path)
    _quietly("find", target, "-type", "d", "!", "-perm", "-700", "-exec", "chmod", "u+rwx", "{}", ";")
    _quietly("rm", "-rf", target)


def _quietly(*argv: str) -> None:
    nowhere = subprocess.DEVNULL
    with suppress(OSError):
        subprocess.run(argv, env={"PATH": os.environ.get("PATH", os.defpath)}, stdin=nowhere, stderr=nowhere)
