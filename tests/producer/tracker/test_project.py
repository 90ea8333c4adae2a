import pytest

from shunter.tracker.project import detect_context, file_tree

NODE = '{"dependencies": {"react": "1", "next": "1"}, "devDependencies": {"typescript": "1", "@playwright/test": "1"}}'
PYTHON = '[project]\ndependencies = ["fastapi>=1"]\n[dependency-groups]\ndev = ["pytest"]'


def create(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, "unknown,unknown,unknown,unknown"),
        ({"package.json": "\ufeff" + NODE, "pnpm-lock.yaml": ""}, "TypeScript,Next.js,Playwright,pnpm"),
        ({"package.json": NODE, "pyproject.toml": PYTHON, "uv.lock": ""}, "Python,FastAPI,pytest,uv"),
        ({"pyproject.toml": '[tool.poetry.dependencies]\ndjango = "5"'}, "Python,Django,unknown,poetry"),
        ({"go.mod": "require github.com/gin-gonic/gin v1"}, "Go,Gin,go test,go"),
        ({"go.mod": "", "Cargo.toml": '[dependencies]\naxum = "1"'}, "Rust,axum,cargo test,cargo"),
        ({"package.json": "[]"}, "JavaScript,unknown,unknown,unknown"),
        ({"pyproject.toml": "[broken"}, "Python,unknown,unknown,unknown"),
    ],
)
def test_the_last_manifest_found_gives_the_context(tmp_path, files, expected):
    assert ",".join(detect_context(create(tmp_path, files)).values()) == expected


def test_nothing_hidden_generated_or_outside_the_repository_is_shown(tmp_path):
    create(tmp_path, {"outside/go.mod": "", "repo/.env": "", "repo/node_modules/a.js": "", "repo/src/a\nb.py": ""})
    repo = tmp_path / "repo"
    (repo / "linked").symlink_to(tmp_path / "outside")
    (repo / "go.mod").symlink_to(tmp_path / "outside/go.mod")
    assert file_tree(repo).splitlines() == ["go.mod", "linked", "src/", "src/a b.py"]
    assert detect_context(repo)["language"] == "unknown"


def test_a_large_tree_is_cut_to_100_lines_and_keeps_its_top(tmp_path):
    create(tmp_path, {f"{folder}/{n}.txt": "" for folder in "abcd" for n in range(60)} | {"z.md": ""})
    lines = file_tree(tmp_path).splitlines()
    assert len(lines) == 100
    assert {"d/", "z.md", "(more files are not shown)"} <= set(lines)
