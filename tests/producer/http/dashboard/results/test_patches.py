"""Patches that git itself wrote, read by file."""

import os
import re

import pytest

from shunter.http.dashboard.results import diffs
from shunter.http.dashboard.results.patches import files_of, lines_of
from tests.support.repos import git, make_repo

BODY = "".join(f"line {number}\n" for number in range(20))
ODD_NAMES = ("docs/résumé.md", "x b/y b/z.txt", 'say "hi"\\.txt', "tab\tand\nline", "a/b", " spaced ", "名前\u202e.py")


@pytest.fixture(scope="module", params=["true", "false"], ids=["quoted", "unquoted"])
def patch(request, tmp_path_factory):
    before = dict.fromkeys((*ODD_NAMES, "gone", "run.sh", "becomes-link", "ends"), "one\n")
    before |= {"old name": BODY, "source": BODY.upper(), "query.sql": "-- comment\nsame\n", "crlf": "a\r\nb\r\n"}
    folder = make_repo(tmp_path_factory.mktemp("patches"), before)
    for name in ODD_NAMES:
        (folder / name).write_text(f"two of {name!a}\n")
    (folder / "old name").rename(folder / "né b")
    (folder / "copy").write_text(BODY.upper())
    (folder / "gone").unlink()
    (folder / "run.sh").chmod(0o755)
    (folder / "becomes-link").unlink()
    (folder / "becomes-link").symlink_to("source")
    (folder / "empty").touch()
    (folder / "logo.png").write_bytes(bytes(range(256)) * 4)
    (folder / "query.sql").write_text("++ sum\nsame\ndiff --git a/q b/q\nrename from q\n@@ -1 +1 @@\n")
    (folder / "crlf").write_bytes(b"a\r\nc\r\n")
    (folder / "ends").write_text("one")
    if request.param == "true":  # otherwise the patch would not be text
        (folder / os.fsdecode(b"caf\xe9")).write_text("latin\n")
    git(folder, "add", "-A")
    git(folder, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},module")
    output = folder / ".git" / "patch"
    options = ("--cached", "--binary", "--find-copies-harder", f"--output={output}")
    git(folder, "-c", f"core.quotePath={request.param}", "diff", *options)
    return output.read_bytes().decode()


def shown(patch, path):
    return next(file for file in diffs.page_of_files(patch, 1).files if file.change.path == path)


def new_file(path, lines):
    head = f"diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n"
    return head + f"@@ -0,0 +1,{len(lines)} @@\n" + "".join(f"+{line}\n" for line in lines)


def test_every_file_is_there_once_under_its_real_name_with_its_counts(patch):
    expected = {name: ("modified", None, 1, 1, []) for name in (*ODD_NAMES, "ends")} | {
        "né b": ("renamed", "old name", 0, 0, []),
        "copy": ("copied", "source", 0, 0, []),
        "gone": ("deleted", None, 0, 1, []),
        "run.sh": ("modified", None, 0, 0, ["file → executable"]),
        "becomes-link": ("modified", None, 1, 1, ["file → symbolic link"]),
        "empty": ("added", None, 0, 0, ["empty"]),
        "logo.png": ("added", None, 0, 0, ["binary, 1,024 bytes"]),
        "query.sql": ("modified", None, 4, 1, []),
        "crlf": ("modified", None, 1, 1, ["CRLF"]),
        "module": ("added", None, 1, 0, ["submodule"]),
    }
    if "caf\\351" in patch:
        expected["caf\\xe9"] = ("added", None, 1, 0, [])
    page = diffs.page_of_files(patch, 1)
    found = {}
    for file in page.files:
        change = file.change
        found[change.path] = (change.status, change.old_path, change.added, change.removed, file.remarks)
    assert (found, page.file_count) == (expected, len(expected))


def test_lines_are_numbered_and_one_that_looks_like_a_header_is_still_a_line(patch):
    assert list(lines_of(shown(patch, "query.sql").change))[1:5] == [
        ("removed", "-- comment", 1, None),
        ("added", "++ sum", None, 1),
        ("context", "same", 2, 2),
        ("added", "diff --git a/q b/q", None, 3),
    ]
    assert [each.html for each in shown(patch, "ends").lines[1:]] == ["one", "one", "No newline at end of file"]
    assert [(each.html, each.marks_crlf) for each in shown(patch, "crlf").lines[1:]] == [(c, False) for c in "abc"]


def test_a_change_of_line_ends_and_characters_that_hide_are_visible():
    [file] = diffs.page_of_files(new_file("a.txt", ["same\r", "same", "a\rb\x1b\u202e\u200b<i>\f"]), 1).files
    assert (file.remarks, [each.marks_crlf for each in file.lines]) == (["CRLF and LF"], [False, True, False, False])
    assert re.sub("</?mark>", "|", file.lines[-1].html) == r"a|\r|b|\x1b\u202e\u200b|&lt;i&gt;|\x0c|"


def test_code_is_coloured_across_lines_and_is_never_changed():
    code = ["", '"""A', 'b"""', "\tdef f(): return '<b>' # é", "x" * 1000, "\ufeffpass", ""]
    lines = diffs.page_of_files(new_file("src/a.py", code), 1).files[0].lines[1:]
    assert lines[2].html == '<span class="ts">b&quot;&quot;&quot;</span>'
    assert [each.html.striptags() for each in lines] == [line.strip().replace("\ufeff", r"\ufeff") for line in code]


@pytest.mark.parametrize(
    "code",
    [["    the end.", '    """', "    return 1"], ["def f():", '    """', "    return", '    """', "    return 1"]],
)
def test_a_hunk_that_starts_inside_a_docstring_still_has_its_code_as_code(code):
    lines = diffs.page_of_files(new_file("a.py", code), 1).files[0].lines
    assert ['"tk">return' in each.html for each in lines] == [False] * len(code) + [True]


def test_dense_code_does_not_become_countless_elements():
    lines = diffs.page_of_lines(new_file("a.py", ["1," * 190] * 1000), 1, 1).files[0].lines
    assert sum(each.html.count("<span") for each in lines) < 25_000


def test_a_file_that_was_marked_as_generated_before_is_folded():
    patch = "diff --git a/a.go b/a.go\n@@ -1,2 +1,2 @@\n // Code generated by x. DO NOT EDIT.\n-a\n+b\n"
    assert shown(patch, "a.go").remarks == ["generated"]


@pytest.mark.parametrize(
    ("path", "lines", "remarks"),
    [
        ("web/package-lock.json", ["{}"], ["generated"]),
        ("Cargo.lock", ["a"], ["generated"]),
        ("app.min.js", ["a"], ["generated"]),
        ("data.csv", ["a"] * 600, ["large"]),
        ("data.json", ["a" * 50_000], ["large"]),
        ("clock.py", ["a"], []),
        ("evil.py", ["# @generated, DO NOT EDIT", "a"], []),
    ],
)
def test_large_and_generated_files_are_folded(path, lines, remarks):
    [file] = diffs.page_of_files(new_file(path, lines), 1).files
    assert (file.remarks, not file.lines) == (remarks, bool(remarks))


def test_a_thousand_generated_files_do_not_bury_a_fix_and_the_pages_hold_every_file():
    patch = "".join(new_file(f"dist/{number}.js", ["a"]) for number in range(1000)) + new_file("fix.py", ["b"])
    first = diffs.page_of_files(patch, 1)
    assert (first.files[0].change.path, bool(first.files[0].lines), first.added) == ("fix.py", True, 1001)
    pages = [diffs.page_of_files(patch, page) for page in range(1, first.page_count + 1)]
    assert [file.number for page in pages for file in page.files] == list(range(1, 1002))


def test_the_pages_of_one_file_hold_every_line_and_say_what_is_cut_of_a_very_long_one():
    patch = new_file("big.txt", [*map(str, range(4000)), *["x" * 30_000] * 20])
    pages = [diffs.page_of_lines(patch, 1, page) for page in range(1, diffs.page_of_lines(patch, 1, 1).page_count + 1)]
    lines = [each for page in pages for each in page.files[0].lines]
    assert [each.line.new_number for each in lines] == [None, *range(1, 4021)]
    assert (len(lines[-1].html), lines[-1].cut_chars) == (10_000, 20_000)
    assert max(sum(len(each.html) for each in page.files[0].lines) for page in pages) < 150_000


@pytest.mark.parametrize(
    "text", ["", "+x\n", "diff --git \n", 'diff --git "\\', "diff --git a/f b/f\n@@ nonsense\n\n?"]
)
def test_what_git_did_not_write_raises_nothing(text):
    assert len(diffs.page_of_files(text, 1).files) == len(files_of(text)) <= 1
