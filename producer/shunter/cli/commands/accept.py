"""`shunter accept`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from shunter.acceptance.junit import NO_SCENARIOS, to_junit
from shunter.acceptance.runner import ScenarioResult, SpecRun
from shunter.acceptance.spec import Scenario, read_scenarios
from shunter.cli import output
from shunter.cli.durations import seconds
from shunter.cli.job_flags import typer_option
from shunter.cli.options import Access, AsJson, Chain, Policy, Repo
from shunter.cli.session import Session, open_session
from shunter.errors import InvalidInput
from shunter.model.job import Job
from shunter.text import preview, read_text


def accept(
    specs: Annotated[list[Path], typer.Argument(metavar="SPEC.md...", help="Feature specs, in Markdown.")],
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a JUnit XML report.")] = None,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="The longest that one scenario may take.")] = "10m",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the scenarios' commands, and run none.")] = False,
    chain: Chain = None,
    policy: Policy = None,
    access: Access = None,
    sandbox: Annotated[bool | None, typer_option("sandbox")] = None,
    repo: Repo = None,
    queue: Annotated[str | None, typer.Option(help="A named queue.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run the acceptance scenarios of feature specs through the queue. Exits with 0 only if all of them pass."""
    scenario_seconds = seconds(timeout)
    if not scenario_seconds:
        raise InvalidInput("The timeout must be more than zero")
    scenarios_by_spec = {str(path): read_scenarios(read_text(path)) for path in specs}
    empty_specs = [spec for spec, scenarios in scenarios_by_spec.items() if not scenarios]
    for spec in empty_specs:
        output.note(f"{spec}: {NO_SCENARIOS}", "red")
    if dry_run:
        _list(scenarios_by_spec, as_json=as_json)
        raise typer.Exit(output.FAILED if empty_specs else 0)
    if junit:
        if junit.resolve() in {path.resolve() for path in specs}:
            raise InvalidInput(f"The report would overwrite the spec {junit}")
        _write(junit, b"")  # a bad path costs no agent's time, and an interrupted run leaves no old report

    with open_session() as session:
        options = {
            "chain": chain,
            "policy": policy,
            "access": access,
            "sandbox": sandbox,
            "repo": session.repo(repo),
            "queue": queue,
        }
        results_by_spec = {
            spec: _run_spec(session, spec, scenarios, scenario_seconds, options)
            for spec, scenarios in scenarios_by_spec.items()
        }
    _report(results_by_spec, as_json=as_json)
    if junit:
        _write(junit, to_junit(results_by_spec))
    all_passed = all(result.status == "passed" for results in results_by_spec.values() for result in results)
    if empty_specs or not all_passed:
        raise typer.Exit(output.FAILED)


def _run_spec(
    session: Session, spec: str, scenarios: Sequence[Scenario], scenario_seconds: float, options: Mapping[str, Any]
) -> list[ScenarioResult]:
    def wait(jobs: Sequence[Job], timeout: float) -> None:
        session.wait(jobs, cancel=False, timeout=timeout, quiet=True)  # the spec's run does its own cancelling

    spec_run = SpecRun(session.client, spec, wait=wait, scenario_seconds=scenario_seconds, options=options)
    results = []
    for number, scenario in enumerate(scenarios, 1):
        output.note(f"[{number}/{len(scenarios)}] {scenario.id} {preview(scenario.title, 80)}")
        results.append(spec_run.run(scenario))
    return results


def _report(results_by_spec: Mapping[str, Sequence[ScenarioResult]], *, as_json: bool) -> None:
    if as_json:
        output.print_json({"scenarios": [result for results in results_by_spec.values() for result in results]})
        return
    for spec, results in results_by_spec.items():
        if not results:
            continue
        rows = [(result.id, result.status, preview(result.reason, 600)) for result in results]
        output.table(("id", "status", "reason"), rows)
        output.say(f"{spec}: {_summary(results)} (team {results[0].team})", "bold")


def _summary(results: Sequence[ScenarioResult]) -> str:
    """Such as "3 of 5 passed, 1 failed, 1 skipped"."""
    counts = Counter(result.status for result in results)
    parts = [f"{counts['passed']} of {len(results)} passed"]
    parts += [f"{count} {status}" for status, count in counts.items() if status != "passed"]
    return ", ".join(parts)


def _list(scenarios_by_spec: Mapping[str, Sequence[Scenario]], *, as_json: bool) -> None:
    found = [(spec, scenario) for spec, scenarios in scenarios_by_spec.items() for scenario in scenarios]
    if as_json:
        output.print_json({"scenarios": [_not_run(spec, scenario) for spec, scenario in found]})
    elif found:
        output.table(("id", "commands"), [(scenario.id, "\n".join(scenario.commands)) for _, scenario in found])
        for _, scenario in found:
            if scenario.not_run:
                output.note(f"{scenario.id} will be skipped. {'. '.join(scenario.not_run)}", "yellow")


def _not_run(spec: str, scenario: Scenario) -> dict[str, object]:
    """What a dry run gives in place of a scenario's result."""
    return {
        "id": scenario.id,
        "status": "pending",
        "reason": ". ".join(["Not run", *scenario.not_run]),
        "title": scenario.title,
        "spec": spec,
        "commands": scenario.commands,
    }


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InvalidInput(f"Cannot write {path}: {error.strerror}") from None
