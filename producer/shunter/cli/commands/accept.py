"""accept."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from shunter.acceptance.junit import NO_SCENARIOS, to_junit
from shunter.acceptance.runner import ScenarioResult, SpecRun
from shunter.acceptance.spec import Scenario, read_scenarios
from shunter.cli import output
from shunter.cli.options import Access, AsJson, Chain, Policy, Repo, seconds
from shunter.cli.session import Session, open_session
from shunter.errors import InvalidInput
from shunter.text import preview, read_text


def accept(
    specs: Annotated[list[Path], typer.Argument(metavar="SPEC.md...", help="Feature specs, in Markdown.")],
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a JUnit XML report.")] = None,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="The longest that one scenario may take.")] = "10m",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the scenarios' commands, and run none.")] = False,
    chain: Chain = None,
    policy: Policy = None,
    access: Access = None,
    repo: Repo = None,
    queue: Annotated[str | None, typer.Option(help="A named queue.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run the acceptance scenarios of feature specs through the queue. Exits with 0 only if all of them pass."""
    if not (limit := seconds(timeout)):
        raise InvalidInput("The timeout must be more than zero")
    found = {str(path): read_scenarios(read_text(path)) for path in specs}
    for spec in [spec for spec, scenarios in found.items() if not scenarios]:
        output.note(f"{spec}: {NO_SCENARIOS}", "red")
    if dry_run:
        _list(found, as_json=as_json)
        raise typer.Exit(0 if all(found.values()) else output.FAILED)
    if junit:
        if junit.resolve() in {path.resolve() for path in specs}:
            raise InvalidInput(f"The report would overwrite the spec {junit}")
        _write(junit, b"")  # a bad path costs no agent's time, and an interrupted run leaves no old report

    with open_session() as session:
        options = {"chain": chain, "policy": policy, "access": access, "repo": session.repo(repo), "queue": queue}
        results = {spec: _run(session, spec, scenarios, limit, options) for spec, scenarios in found.items()}
    _report(results, as_json=as_json)
    if junit:
        _write(junit, to_junit(results))
    if not all(of_spec and all(result.status == "passed" for result in of_spec) for of_spec in results.values()):
        raise typer.Exit(output.FAILED)


def _run(
    session: Session, spec: str, scenarios: Sequence[Scenario], limit: float, options: Mapping[str, Any]
) -> list[ScenarioResult]:
    results = []
    run = SpecRun(
        session.client,
        spec,
        wait=lambda jobs, timeout: session.wait(jobs, cancel=False, timeout=timeout, quiet=True),
        scenario_seconds=limit,
        options=options,
    )
    for number, scenario in enumerate(scenarios, 1):
        output.note(f"[{number}/{len(scenarios)}] {scenario.id} {preview(scenario.title, 80)}")
        results.append(run.run(scenario))
    return results


def _report(results: Mapping[str, Sequence[ScenarioResult]], *, as_json: bool) -> None:
    if as_json:
        output.print_json({"scenarios": [result for of_spec in results.values() for result in of_spec]})
        return
    for spec, of_spec in results.items():
        if of_spec:
            output.table(("id", "status", "reason"), [(r.id, r.status, preview(r.reason, 600)) for r in of_spec])
            others = Counter(result.status for result in of_spec)
            summary = [f"{others.pop('passed', 0)} of {len(of_spec)} passed"]
            summary += [f"{count} {status}" for status, count in others.items()]
            output.say(f"{spec}: {', '.join(summary)} (team {of_spec[0].team})", "bold")


def _list(found: Mapping[str, Sequence[Scenario]], *, as_json: bool) -> None:
    rows = [(spec, scenario) for spec, scenarios in found.items() for scenario in scenarios]
    if as_json:
        pending = {"status": "pending", "reason": "Not run"}
        listed = [{"id": s.id, **pending, "title": s.title, "spec": spec, "commands": s.commands} for spec, s in rows]
        output.print_json({"scenarios": listed})
    elif rows:
        output.table(("id", "commands"), [(scenario.id, "\n".join(scenario.commands)) for _, scenario in rows])


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InvalidInput(f"Cannot write {path}: {error.strerror}") from None
