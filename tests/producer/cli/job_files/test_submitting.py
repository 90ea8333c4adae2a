"""`submit --file` in each format, through the real command."""

import re

import pytest

FILES = {
    "jobs.json": '[\n  {"prompt": "é, one"},\n  {"prompt": "two", "priority": PRIORITY}\n]',
    "jobs.yaml": "- é, one\n- prompt: two\n  priority: PRIORITY\n",
    "jobs.csv": "Prompt;Priority\r\né, one;\r\ntwo;PRIORITY\r\n",
}


def stored(fleet, done):
    assert done.returncode == 0, done.stderr
    return [(job.prompt, job.priority, job.tags) for job in map(fleet.client.get, done.stdout.split())]


@pytest.mark.parametrize(("name", "place"), [("jobs.json", "item 2"), ("jobs.yaml", "line 2"), ("jobs.csv", "row 3")])
def test_a_file_is_stored_whole_or_its_bad_row_is_named(fleet, name, place):
    refused = fleet.cli("submit", "--file", "-", stdin=FILES[name].replace("PRIORITY", "70"))
    assert (refused.returncode, f"{place}: Invalid job: priority" in refused.stderr) == (2, True)
    assert fleet.client.ids() == []

    (fleet.folder / name).write_text(FILES[name].replace("PRIORITY", "7"))
    done = fleet.cli("submit", "--file", name, "--tag", "t")
    assert stored(fleet, done) == [("é, one", 5, ("t",)), ("two", 7, ("t",))]


def test_a_folder_is_stored_whole_or_its_bad_files_are_named(fleet):
    folder = fleet.folder / "prompts"
    folder.mkdir()
    (folder / "notes.txt").write_text("not a prompt")
    (folder / "10.md").write_text("---\npriority: 70\n---\nten\n")
    (folder / "2.md").write_text("")
    refused = fleet.cli("submit", "--file", "prompts")
    assert (re.findall(r"file (\S+):", refused.stderr), fleet.client.ids()) == (["2.md", "10.md"], [])

    (folder / "10.md").write_text("---\npriority: 7\n---\nten\n")
    (folder / "2.md").write_text("two\n")
    done = fleet.cli("submit", "--file", "prompts")
    assert stored(fleet, done) == [("two", 5, ()), ("ten", 7, ())]
    assert "notes.txt" in done.stderr
