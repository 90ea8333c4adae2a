import hashlib
import json
import os

import pytest

from shunter import tracker
from shunter.errors import InvalidInput, ShunterError
from shunter.model.job import Result
from tests.support.trackers import NOW, PRD, feature, job, plan, tracker_data


class Project:
    def __init__(self, folder):
        self.prd, self.repo = folder / "PRD.md", folder / "repo"
        self.path = self.repo / ".aprd/tracker.json"
        self.requests = []
        self.meanwhile = lambda: None
        self.prd.write_text(PRD)
        self.repo.mkdir()

    def run(self, request):
        self.requests.append(request)
        self.meanwhile()
        stamps = {"source": request.source, "prd_hash": request.prd_hash, "context": request.context}
        made = tracker.complete(plan(), **stamps, created_by="codex", now=NOW)
        return job(state="succeeded", result=Result(text="", data=made.model_dump(mode="json"), backend="codex"))

    def generate(self, **options):
        return tracker.generate(self.prd, self.repo, **{"run": self.run} | options)

    def keep(self, text):
        self.path.parent.mkdir(exist_ok=True)
        self.path.write_text(text)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_an_agent_is_called_only_for_a_new_or_changed_prd_or_by_force(project):
    first, again, forced = project.generate(), project.generate(), project.generate(force=True)
    project.prd.write_text(PRD + "\n")
    changed = project.generate()
    reasons = [each.reason for each in (first, again, forced, changed)]
    assert reasons == ["no_existing_tracker", "tracker_current", "forced", "prd_content_changed"]
    assert (again.job, again.tracker, len(project.requests)) == (None, first.tracker, 3)
    assert project.path.read_text() == changed.tracker.to_json() + "\n"
    assert os.listdir(project.path.parent) == ["tracker.json"]


def test_a_hash_with_all_its_digits_is_current_too(project):
    data = tracker_data()
    data["metadata"]["prd_hash"] = "sha256:" + hashlib.sha256(PRD.encode()).hexdigest()
    project.keep(json.dumps(data))
    assert project.generate().reason == "tracker_current"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_the_agent_gets_plain_text_and_the_hash_is_of_the_raw_bytes(project, encoding):
    raw = PRD.replace("\n", "\r\n").encode(encoding)
    project.prd.write_bytes(raw)
    assert project.generate().tracker.metadata.prd_hash == "sha256:" + hashlib.sha256(raw).hexdigest()[:16]
    assert project.requests[0].text == PRD


def test_a_dry_run_calls_no_agent_and_writes_nothing(project):
    placeholder = project.generate(dry_run=True).tracker
    assert (project.requests, os.listdir(project.repo)) == ([], [])
    real = project.generate().tracker
    assert placeholder.metadata.prd_hash == real.metadata.prd_hash
    assert project.generate(dry_run=True).tracker == real
    assert project.generate(dry_run=True, force=True).tracker.features == placeholder.features
    assert tracker.load(project.path) == real


@pytest.mark.parametrize(
    "old",
    [
        json.dumps(tracker_data(feature(1, status="in_progress"))),
        json.dumps(tracker_data(feature(1, commits=[{"sha": "abcdef0"}]))),
        json.dumps(tracker_data(feature(1, dependencies=["F001"]))),
        json.dumps(tracker_data()) + " " * 2**20,
        "<<<<<<< HEAD\n",
        "[" * 100_000,
    ],
    ids=["status", "commit", "invalid", "huge", "conflict", "deep"],
)
def test_a_file_that_may_hold_progress_is_backed_up_and_no_backup_is_overwritten(project, old):
    backups = set()
    for _ in range(2):
        project.keep(old)
        backups.add(project.generate().backup)
    assert [backup.read_text() for backup in backups] == [old, old]
    assert not tracker.load(project.path).has_progress


def test_progress_recorded_while_the_agent_ran_is_backed_up(project):
    project.meanwhile = lambda: project.keep(json.dumps(tracker_data(feature(1, status="completed"))))
    assert tracker.load(project.generate().backup).has_progress


def test_a_failed_job_leaves_the_file_alone(project):
    project.keep("old")
    outcome = project.generate(run=lambda request: job(state="failed"))
    assert (outcome.tracker, outcome.job.state, project.path.read_text()) == (None, "failed", "old")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda p: p.prd.unlink(), "Cannot read"),
        (lambda p: p.prd.write_text(" \n"), "is empty"),
        (lambda p: p.prd.write_bytes(b"%PDF-1.7\n"), "PDF"),
        (lambda p: p.repo.rmdir(), "not a folder"),
        (lambda p: p.path.parent.write_text(""), "Cannot write"),
        (lambda p: p.path.mkdir(parents=True), "Cannot write"),
        (lambda p: p.path.parent.symlink_to(p.prd.parent), "symbolic link"),
    ],
)
def test_what_would_waste_a_run_is_refused_before_it(project, spoil, words):
    spoil(project)
    with pytest.raises(InvalidInput, match=words):
        project.generate()
    assert project.requests == []


def test_if_the_file_cannot_be_written_after_all_the_error_names_the_job(project):
    project.meanwhile = lambda: project.path.parent.write_text("")
    with pytest.raises(ShunterError, match="result of job job-1"):
        project.generate()
