"""A patch may have been made where LFS files were only pointers, as by an older worker."""

import subprocess

import pytest

from shunter.cli.lfs import lfs_data_lost
from tests.support.repos import commit, git, make_repo
from tests.support.tools import program


@pytest.mark.parametrize(
    ("edit", "lost"),
    [
        ("echo 2,bob >> '[a].csv'", ["[a].csv"]),
        (r"printf '\0' >> '[a].csv'", ["[a].csv"]),
        ("sed -i s/size./size\\ 1/ '[a].csv'", ["[a].csv"]),
        ("mv '[a].csv' b.csv; echo 2,bob >> b.csv", ["b.csv"]),
        ("mv '[a].csv' b.csv", []),
        ("echo 2,bob > '[a].csv'", []),
        ("cp '[a].csv' pointer.txt; rm '[a].csv'", []),
    ],
)
def test_a_patch_that_would_leave_a_pointer_in_place_of_data_is_found(tmp_path, edit, lost):
    program("git-lfs")
    source = make_repo(tmp_path / "source", {".gitattributes": "*.csv filter=lfs -text\n"})
    git(source, "lfs", "install", "--local")
    commit(source, {"[a].csv": "1,ann\n"})
    git(tmp_path, "clone", "source", "pointers")
    subprocess.run(["sh", "-ec", edit], cwd=tmp_path / "pointers", check=True)
    git(tmp_path / "pointers", "add", "-A")
    git(tmp_path / "pointers", "diff", "--cached", "--binary", f"--output={tmp_path}/patch")
    assert lfs_data_lost((tmp_path / "patch").read_bytes(), source) == lost
