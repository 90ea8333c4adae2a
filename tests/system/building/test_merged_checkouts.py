"""Merging the work of jobs on a repository that has a submodule and LFS data."""

from tests.support.agents import agent
from tests.support.repos import commit, git, make_repo
from tests.support.tools import program

OBEDIENT = agent('eval "$(sed -n "s/^run: //p")" || exit; echo done')


def test_a_merge_has_each_sides_large_files_and_submodule_commit(fleet):
    (fleet.bin / "git-lfs").symlink_to(program("git-lfs"))
    lfs = ("-c", f"filter.lfs.clean={program('git-lfs')} clean -- %f", "-c", "filter.lfs.required=true")
    library = make_repo(fleet.folder / "library", {"version": "1\n"})
    source = make_repo(fleet.folder / "source", {".gitattributes": "*.bin filter=lfs -text\n"})
    git(source, "-c", "protocol.file.allow=always", "submodule", "add", str(library), "library")
    for name in ("a", "b", "untouched"):
        (source / f"{name}.bin").write_text(f"{name}\0")
    git(source, *lfs, "add", "--all")
    git(source, *lfs, "commit", "-m", "Add the library and the data")
    assert git(source, "show", "HEAD:a.bin").startswith("version https://")
    newer = commit(source / "library", {"version": "2\n"})
    fleet.start(backends={"obedient": OBEDIENT}, repos={"r": {"url": str(source)}})

    scripts = ("echo A >> a.bin", f"echo B >> b.bin; git -C library checkout -q {newer}")
    sides = [fleet.client.submit(f"run: {script}", repo="r", access="edit") for script in scripts]
    job = fleet.run("run: cat *.bin library/version", repo="r", after=sides, merge=True)

    assert job.error is None
    assert job.result.text == "a\0A\nb\0B\nuntouched\x002\ndone"
    assert job.result.changed_files == ("a.bin", "b.bin", "library")
