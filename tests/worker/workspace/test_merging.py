"""Merging jobs' patches, with real git."""

import subprocess

import pytest

from shunter.settings.repos import RepoSettings
from shunter_worker.workspace.merging.ancestry import Work
from shunter_worker.workspace.merging.merger import Merger
from shunter_worker.workspace.start_patch import patched_tree
from tests.support.repos import git, make_repo

LINES = "".join(f"line {number}\n" for number in range(1, 21))
LESSON = "<<<<<<< HEAD\nours\n=======\ntheirs\n>>>>>>> topic\n" + LINES
FILES = {"a.txt": LINES, "lesson.md": LESSON, "run.sh": "true\n", "logo.bin": "\0logo"}


class Scene:
    """Each job is a line of shell, which runs on the base commit with a patch."""

    def __init__(self, folder, repository):
        self.folder = folder
        self.repository = repository
        self.base = git(folder, "rev-parse", "HEAD")
        self.works = {}

    def patch(self, script, start=""):
        git(self.folder, "reset", "--hard")
        subprocess.run(["git", "apply", "--index", "--allow-empty"], cwd=self.folder, input=start.encode(), check=True)
        subprocess.run(["sh", "-ec", script], cwd=self.folder, check=True)
        git(self.folder, "add", "-A")
        diff = ["git", "diff-index", "--cached", "--patch", "--binary", "--full-index", "-M", "HEAD"]
        return subprocess.run(diff, cwd=self.folder, capture_output=True, check=True).stdout.decode()

    def job(self, name, script, *parents):
        start = self.merger().merge(parents).patch if parents else ""
        self.works[name] = Work(self.base, self.patch(script, start), parents)

    def merger(self):
        return Merger(self.repository, self.base, self.works, 1 << 20)

    def left(self, merged, script):
        tree = patched_tree(self.repository.git, self.base, self.patch(script, merged.patch))
        return merged.markers.left_in(self.repository.git, tree)


@pytest.fixture
def scene(tmp_path, workspaces):
    folder = make_repo(tmp_path / "source", FILES)
    with workspaces.bare(RepoSettings(url=str(folder)), git(folder, "rev-parse", "HEAD"), lambda: False) as bare:
        yield Scene(folder, bare)


def test_a_diamond_merges_even_if_one_side_rewrote_the_shared_change(scene):
    scene.job("a", "sed -i 's/^line 1$/shared/' a.txt; echo one > new.txt")
    scene.job("b", "sed -i 's/^shared$/rewritten/' a.txt; rm new.txt; chmod +x run.sh; printf '\\0b' > logo.bin", "a")
    scene.job("c", "sed -i 's/^line 20$/last/' a.txt; mv a.txt 'é b.txt'; echo false > run.sh", "a")
    merged = scene.merger().merge(["b", "c"])
    expected = """sed -i 's/^line 1$/rewritten/; s/^line 20$/last/' a.txt; mv a.txt 'é b.txt'
        echo false > run.sh; chmod +x run.sh; printf '\\0b' > logo.bin"""
    assert (merged.conflicts, merged.patch) == ((), scene.patch(expected))


def test_markers_must_go_but_lines_that_were_there_before_may_stay(scene):
    scene.job("a", "sed -i 's/^line 20$/from a/' lesson.md")
    scene.job("b", "sed -i 's/^line 20$/from b/' lesson.md")
    merged = scene.merger().merge(["a", "b"])
    assert "lesson.md" in merged.conflicts[0]
    assert scene.left(merged, "true") == ["lesson.md"]
    assert scene.left(merged, "sed -i '/ job-/d' lesson.md") == ["lesson.md"]
    assert scene.left(merged, "mv lesson.md moved.md") == ["moved.md"]
    assert scene.left(merged, "sed -i '6,${/^[<=>]/d}' lesson.md; printf 'License\\n=======\\n' > new.rst") == []


def test_conflicts_without_markers_are_named_and_both_binaries_are_given(scene):
    scene.job("a", "rm a.txt; printf '\\0a' > logo.bin; echo file > thing")
    scene.job("b", "echo more >> a.txt; printf '\\0b' > logo.bin; mkdir thing; echo inner > thing/inner")
    merged = scene.merger().merge(["a", "b"])
    told = "\n".join(merged.conflicts)
    assert all(words in told for words in ("modify/delete", "logo.bin~job-b", "file/directory"))
    assert scene.left(merged, "true") == ["logo.bin~job-b", "thing~job-a"]
    assert scene.left(merged, "mv logo.bin~job-b logo.bin; mv thing~job-a other") == []


def test_a_resolved_conflict_does_not_come_up_again_and_is_in_no_step(scene):
    scene.job("a", "echo a > run.sh")
    scene.job("b", "echo b > run.sh")
    scene.job("c", "echo both > run.sh", "a", "b")
    scene.job("d", "echo d > d.txt", "a")
    scene.job("e", "echo e > e.txt", "b")
    merged = scene.merger().merge(["d", "e", "c"])
    assert (merged.conflicts, "+both" in merged.patch) == ((), True)
    steps = scene.merger().one_by_one(["a", "b", "d", "c", "e"], merged.patch)
    assert (steps[0], steps[-1]) == (scene.works["a"].patch, merged.patch)
    assert not any("<<<" in step for step in steps)

    scene.job("f", "echo later >> run.sh", "c")
    steps = scene.merger().one_by_one(["a", "b", "c", "f"], scene.works["f"].patch)
    assert steps[2:] == [scene.works["c"].patch, scene.works["f"].patch]
