import pytest

from shunter_worker.workspace.globs import matching


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*.md", ["a.md"]),
        ("**/*.md", ["a.md", "out/b.md", "out/deep/c.md"]),
        ("out", ["out/[x]", "out/b.md", "out/deep/c.md"]),
        ("out/**/c.md", ["out/deep/c.md"]),
        ("out/[x]", ["out/[x]"]),
        ("link/b.md", ["link"]),
        ("a.md/b", []),
    ],
)
def test_a_pattern_finds_files_and_never_passes_through_a_link_or_git(tmp_path, pattern, found):
    for name in ("a.md", "out/b.md", "out/[x]", "out/deep/c.md", ".git/d.md"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to("out")
    assert sorted(matching(tmp_path, pattern)) == found
