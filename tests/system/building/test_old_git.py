"""A host whose git is too old says so before anything is paid for."""

import json
import shutil

import pytest

from shunter_worker.workspace.git_version import too_old_to_merge
from tests.support.agents import agent
from tests.support.repos import make_repo
from tests.support.trackers import feature, tracker_data


def install_git(fleet, version):
    """The real git, which claims to be of that version."""
    script = f'case "$*" in *--version) echo git version {version};; *) exec {shutil.which("git")} "$@";; esac'
    program = fleet.bin / "git"
    program.unlink()  # it is a link to the real one
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)


@pytest.mark.parametrize(
    ("printed", "is_refused"),
    [
        ("git version 2.37.1 (Apple Git-137.1)", True),
        ("git version 2.9.5", True),
        ("git version 2.38.0", False),
        ("git version 3.0.0.rc1", False),
        ("a wrapper's own words", False),
    ],
)
def test_versions_are_compared_as_numbers(printed, is_refused):
    assert bool(too_old_to_merge(printed)) == is_refused


def test_a_build_fails_unpaid_until_git_is_upgraded(fleet, tmp_path):
    paid = tmp_path / "paid"
    source = make_repo(tmp_path / "source", {"a.txt": "a\n"})
    install_git(fleet, "2.34.1")
    fleet.start(backends={"local": agent(f"touch {paid} new; echo done")}, repos={"app": {"url": str(source)}})
    tracker = tracker_data(feature(1))

    build = fleet.client.build(tracker, "app", wait_timeout=60)
    error = fleet.client.get(build.features[0].job_id).error
    assert "Merges and builds need git 2.38 or newer, and this host has 2.34" in error.message
    assert (build.succeeded, paid.exists()) == (False, False)

    install_git(fleet, "2.38.0")
    assert fleet.client.build(tracker, "app", wait_timeout=60).succeeded


@pytest.mark.parametrize(("version", "status", "needed"), [("2.34.1", "warning", "2.38"), ("2.30.2", "error", "2.32")])
def test_doctor_names_the_git_that_is_needed(fleet, version, status, needed):
    install_git(fleet, version)
    fleet.configure(repos={"app": {"url": "https://example.com/app.git"}})
    [check] = [each for each in json.loads(fleet.cli("doctor", "--json").stdout)["checks"] if each["name"] == "git"]
    assert (check["status"], f"need git {needed} or newer" in check["detail"]) == (status, True)
