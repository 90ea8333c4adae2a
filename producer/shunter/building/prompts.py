"""What a build's agents are asked. Pure.

A feature's prompt holds nothing that records progress, so it changes only when someone edits the feature.
"""

from collections.abc import Sequence

from shunter.model.build import PlannedFeature
from shunter.text import counted, preview
from shunter.tracker import Feature

_HOW = (
    "Build this feature in the repository, with its tests. The features that it depends on are there already. "
    "Other features are built separately, so leave them alone, and do not edit the tracker. "
    "End with a short account of what you did."
)
_MERGE = (
    "Each feature was built by itself, and your checkout has them merged. Resolve any conflict, and make the "
    "repository's checks pass, keeping what every feature does. Add nothing else."
)


def feature_prompt(feature: Feature) -> str:
    """Its first line becomes the subject of the feature's commit."""
    goals = feature.goals
    testing = feature.testing
    tests = [f"{test.description} ({test.file_path})" for test in testing.unit_tests]
    tests += [f"{test.description} ({', '.join(test.components_tested)})" for test in testing.integration_tests]
    tests += ["; ".join(filter(None, [test.scenario, *test.steps])) for test in testing.e2e_tests]
    checks = [f"{gate.gate}: {gate.requirement}" for gate in feature.validation.quality_gates]
    checks += [f"{each.metric}: {each.target} ({each.measurement_method})" for each in feature.validation.benchmarks]
    lists = {
        "Goals": [goals.primary, *goals.secondary, *goals.measurable_outcomes],
        "Tasks": [f"{task.id}: {task.description} {task.implementation_notes or ''}" for task in feature.tasks],
        "Acceptance criteria": [
            f"{each.id}: {each.criterion} ({each.verification_method})" for each in feature.acceptance_criteria
        ],
        "Tests": tests,
        "Checks": checks,
        "Files to create": feature.files.to_create if feature.files else [],
        "Files to modify": feature.files.to_modify if feature.files else [],
    }
    sections = [f"{feature.id}: {feature.name}", feature.description]
    for heading, items in lists.items():
        if items:
            sections.append("\n".join([f"{heading}:", *(f"- {item.strip()}" for item in items)]))
    return "\n\n".join([*sections, _HOW])


def merge_prompt(prd_source: str, features: Sequence[PlannedFeature]) -> str:
    """Its first line becomes the title of the pull request."""
    planned = counted(sum(1 for feature in features if feature.job_id), "feature")
    document = preview(prd_source.rpartition("/")[2])
    return f"Build {planned} of {document}\n\n{_MERGE}"
