from shunter_worker.backends.instructions import with_instructions
from tests.worker.backends.test_real_clis import write


def test_a_folder_without_instructions_leaves_the_prompt_alone(tmp_path):
    write(tmp_path / "node_modules/left-pad/AGENTS.md", "Not for this project.")
    assert with_instructions("Task", tmp_path) == "Task"


def test_what_the_cli_has_loaded_is_not_repeated_under_another_name(tmp_path):
    write(tmp_path / "AGENTS.md", "Use tabs.")
    (tmp_path / "CLAUDE.md").symlink_to("AGENTS.md")
    assert with_instructions("Task", tmp_path, loaded=["AGENTS.md"]) == "Task"
    assert with_instructions("Task", tmp_path).count("Use tabs.") == 1


def test_imports_are_followed_but_never_out_of_the_project(tmp_path):
    work = tmp_path / "work"
    for path in (tmp_path / "outside.md", work / ".git/config"):
        write(path, "PRIVATE")
    write(work / "CLAUDE.md", f"See @docs/style.md, @../outside.md, @.git/config and @{tmp_path}/outside.md.")
    write(work / "docs/style.md", "Use tabs. @../CLAUDE.md")
    (work / "AGENTS.md").symlink_to(tmp_path / "outside.md")
    (work / "GEMINI.md").symlink_to("GEMINI.md")
    prompt = with_instructions("Task", work)
    assert (prompt.count("Use tabs."), "PRIVATE" in prompt) == (1, False)


def test_a_file_that_does_not_fit_is_named(tmp_path):
    write(tmp_path / "api/CLAUDE.md", "Long. " * 20_000)
    assert with_instructions("Task", tmp_path).endswith(
        "api/CLAUDE.md ---\nRead this file before you work on what it applies to."
    )
