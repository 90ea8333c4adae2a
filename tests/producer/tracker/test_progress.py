import json

import pytest

from shunter import tracker
from shunter.model.job import Result
from tests.support.trackers import PRD, feature, job, tracker_data

HASH = tracker.hash_prd(PRD.encode())


def saved(*, prd_hash=HASH, version="2.0.0", **changes):
    data = tracker_data(feature(1, **changes)) | {"version": version}
    data["metadata"]["prd_hash"] = prd_hash
    return json.dumps(data, indent=2, ensure_ascii=False)


FINISHED = saved(status="completed")
BENT = {
    "version": saved(version="2.1.0", acceptance_criteria=[{"id": "AC001", "status": "completed"}]),
    "own status": saved(status="Shipped"),
    "own key": saved(isDone=True),
    "own list": saved(completed_tasks=["T001"]),
    "tick": saved(version="2", name="✅ Stamps"),
    "commit as text": saved(commits=["abcdef0"]),
    "capital hash": saved(status="completed", prd_hash=HASH.upper()),
    "short hash": saved(status="completed", prd_hash=HASH[7:15]),
    "no hash": saved(status="completed", prd_hash="unknown"),
    "wrapped": f'{{"tracker": {FINISHED}}}',
    "trailing comma": FINISHED[:-2] + ",}",
    "fenced": f"```json\n{FINISHED}\n```",
    "conflict": f"<<<<<<< HEAD\n{FINISHED}\n=======\n{saved()}\n>>>>>>> main",
    "cut off": FINISHED[:-200],
    "single quotes": FINISHED.replace('"', "'"),
    "huge": FINISHED + " " * 2**20,
}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "PRD.md").write_text(PRD)
    (tmp_path / ".aprd").mkdir()
    return tmp_path / ".aprd/tracker.json"


def generate(path, meanwhile=None, **options):
    def run(request):
        if meanwhile:
            path.write_text(meanwhile)
        return job(state="succeeded", result=Result(text="", data=json.loads(saved()), backend="codex"))

    repo = path.parent.parent
    return tracker.generate(repo / "PRD.md", repo, **{"run": run} | options)


@pytest.mark.parametrize(
    "old",
    [*(text.encode() for text in BENT.values()), FINISHED.encode("cp1252"), BENT["version"].encode("utf-16")],
    ids=[*BENT, "cp1252", "utf-16"],
)
def test_progress_on_an_unchanged_prd_is_replaced_only_by_force(path, old):
    path.write_bytes(old)
    with pytest.raises(tracker.InvalidTracker, match="holds progress") as refusal:
        generate(path, run=lambda request: pytest.fail("an agent was paid"))
    assert refusal.value.faults[0].startswith("$")
    assert path.read_bytes() == old
    assert generate(path, force=True).backup.read_bytes() == old


@pytest.mark.parametrize(
    "old",
    [saved(version="2.1.0", status="completed", prd_hash="sha256:" + "0" * 16), saved(version="2.1.0", commits=[])],
    ids=["changed PRD", "no progress"],
)
def test_any_other_bent_tracker_is_generated_again_with_a_backup(path, old):
    path.write_text(old)
    assert generate(path).backup.read_text() == old
    assert not tracker.load(path).has_progress


def test_progress_on_this_prd_that_appears_while_the_agent_runs_stays(path):
    assert generate(path, meanwhile=FINISHED).reason == "tracker_current"
    assert path.read_text() == FINISHED
