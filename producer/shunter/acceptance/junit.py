"""Scenario results as JUnit XML, in the form that CI servers read."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from shunter.acceptance.runner import ScenarioResult
from shunter.text import printable

NO_SCENARIOS = "No scenarios: expected `### AT-001: Title` headings under `## Acceptance Test Scenarios`"
"""What is said of a spec in which none was found."""

# The element that marks a case of each status. A passed case has none.
_TAGS = {"failed": "failure", "error": "error", "skipped": "skipped"}
# The attributes of a suite, and the element that each one counts.
_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def to_junit(results: Mapping[str, Sequence[ScenarioResult]]) -> bytes:
    """One suite for each spec. A spec with no scenarios gets one case in error, so that it cannot look green."""
    root = Element("testsuites", name="shunter accept")
    for spec, scenarios in results.items():
        suite = SubElement(root, "testsuite", name=_safe(spec))
        suite.extend(map(_case, scenarios))
        if not scenarios:
            case = SubElement(suite, "testcase", classname=_safe(spec), name="scenarios", time="0")
            SubElement(case, "error", type="no_scenarios", message=NO_SCENARIOS)
        _add_totals(suite)
    _add_totals(root)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _case(result: ScenarioResult) -> Element:
    name = f"{result.id}: {result.title}" if result.title else result.id
    case = Element("testcase", classname=_safe(result.spec), name=_safe(name), time=f"{result.seconds:.3f}")
    tag = _TAGS.get(result.status)
    if tag:
        SubElement(case, tag, type=result.cause or result.status, message=_safe(result.reason))
    log = [*result.commands, *(f"job {job_id}" for job_id in result.jobs), result.reason]
    SubElement(case, "system-out").text = _safe("\n".join(log))
    return case


def _add_totals(element: Element) -> None:
    counts = Counter(child.tag for child in element.iter())
    for attribute, tag in _TOTALS.items():
        element.set(attribute, str(counts[tag]))
    seconds = sum(float(case.get("time", 0)) for case in element.iter("testcase"))
    element.set("time", f"{seconds:.3f}")


def _safe(text: str) -> str:
    """XML 1.0 cannot hold control characters or non-characters, even escaped."""
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))
