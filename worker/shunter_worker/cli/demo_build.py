"""The demo's small build: a repository and a tracker, made in a folder of their own."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from shunter.cli.localrepo import git
from shunter.errors import ShunterError
from shunter.tracker import complete, file, hash_prd

_PRD = "# Loyalty cards\n\nA customer earns a stamp for each drink, and ten stamps buy one.\n"
_FEATURES = {"Stamps": [], "Cards": [], "Redeeming": ["F001", "F002"]}


def make_project(folder: Path) -> Path:
    """Makes the folder a repository with a PRD, and returns the path of its tracker."""
    (folder / "PRD.md").write_text(_PRD)
    identity = ("-c", "user.name=Shunter", "-c", "user.email=shunter@localhost")
    unattended = ("-c", "commit.gpgsign=false", "-c", "core.hooksPath=/dev/null")
    for arguments in (("init",), ("add", "--force", "PRD.md"), (*identity, *unattended, "commit", "-m", "Add the PRD")):
        done = git(folder, *arguments)
        if done.returncode:
            raise ShunterError(f"Cannot make the demo's repository: {done.stderr.decode(errors='replace')}")

    features = [_feature(number, name) for number, name in enumerate(_FEATURES, 1)]
    plan = {"features": features, "validation_summary": {"estimated_complexity": "small"}}
    prd_hash = hash_prd(_PRD.encode())
    tracker = complete(
        plan, source="PRD.md", prd_hash=prd_hash, context={}, created_by="command", now=datetime.now(UTC)
    )
    path = file.locate(folder)
    file.save(tracker, path)
    return path


def _feature(number: int, name: str) -> dict[str, Any]:
    return {
        "id": f"F{number:03}",
        "name": name,
        "description": f"{name}, as the PRD has it.",
        "priority": "medium",
        "status": "pending",
        "dependencies": _FEATURES[name],
        "goals": {"primary": name, "measurable_outcomes": []},
        "tasks": [{"id": f"T{number:03}", "description": "Write it", "status": "pending"}],
        "acceptance_criteria": [{"id": f"AC{number:03}", "criterion": "It works", "verification_method": "unit_test"}],
        "testing": {"unit_tests": [], "integration_tests": []},
        "validation": {"benchmarks": [], "quality_gates": []},
    }
