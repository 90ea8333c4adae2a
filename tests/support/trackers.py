"""A PRD, an agent's plan for it, and ended jobs."""

from datetime import UTC, datetime

from shunter.model.job import Job

NOW = datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC)
PRD = """\
# Café loyalty cards

## Requirements
- A customer earns one stamp for each drink.
- Ten stamps buy a drink: `POST /cards/{id}/redeem`.
"""


def feature(number, **changes):
    return {
        "id": f"F{number:03}",
        "name": f"Feature {number}",
        "description": "Stamps for the café",
        "priority": "medium",
        "status": "pending",
        "goals": {"primary": "Count stamps", "measurable_outcomes": ["Each drink adds one"]},
        "tasks": [{"id": f"T{number:03}", "description": "Store them", "status": "pending"}],
        "acceptance_criteria": [{"id": f"AC{number:03}", "criterion": "It adds", "verification_method": "unit_test"}],
        "testing": {"unit_tests": [], "integration_tests": []},
        "validation": {"benchmarks": [], "quality_gates": []},
    } | changes


def plan(*features):
    return {
        "features": list(features) or [feature(1), feature(2, dependencies=["F001"])],
        "validation_summary": {"estimated_complexity": "small"},
    }


def tracker_data(*features):
    data = plan(*features)
    count = len(data["features"])
    data["validation_summary"] |= {"total_features": count, "total_tasks": count}
    metadata = {
        "prd_source": "PRD.md",
        "prd_hash": "sha256:0123456789abcdef",
        "created_at": "2029-01-01T00:00:00Z",
        "created_by": "claude",
        "project_context": {},
    }
    return {"version": "2.0.0", "metadata": metadata} | data


def job(**fields):
    usual = {"id": "job-1", "prompt": PRD, "state": "running", "chain": ("codex",)}
    return Job(**usual | fields, created_at=NOW, deadline_at=NOW)
