"""Files in and out, and metadata, on real workers."""

import asyncio
import base64
import json

import pytest

from shunter import AsyncClient, Conflict, InvalidInput, JobNotFound
from tests.support.agents import agent
from tests.support.api import caller, problem, serve
from tests.support.repos import git, make_repo

SECRET = "made-up-secret-0123456789"
BYTES = bytes(range(256))


def start(fleet, backends, **settings):
    source = make_repo(fleet.folder / "source", {"calc.py": "# sums\n", ".gitignore": "out/\n"})
    (source / "outside").symlink_to(fleet.folder)
    git(source, "add", "outside")
    git(source, "commit", "-m", "Add a link")
    fleet.configure(backends=backends, repos={"r": {"url": str(source)}}, **settings)
    fleet.worker(env={"MY_TOKEN": SECRET})


def test_given_files_stay_out_of_the_patch_and_ignored_artifacts_are_kept(fleet):
    copies = "mkdir -p out; cp in/* out; cat in/a.txt >> calc.py; git add -A; git -c user.name=a commit -qm x; cat"
    start(fleet, {"copies": agent(copies)}, chain=["copies"])
    metadata = {"z": [1, None, {}], "a": 2**70, "é": "\0"}
    job = fleet.run(
        repo="r", files={"./in/a.txt": "one\r\n", "in/b": BYTES}, artifacts=["out", "*.md"], metadata=metadata
    )

    assert (job.files, json.dumps(job.metadata)) == (("in/a.txt", "in/b"), json.dumps(metadata))
    assert (job.result.changed_files, job.result.artifacts) == (("calc.py",), ("out/a.txt", "out/b"))
    assert "No file matches the artifact pattern *.md" in job.result.warnings
    assert job.result.text.endswith("for this task ===\nin/a.txt\nin/b")
    assert fleet.client.artifact(job.id[:8], "out/b") == BYTES
    assert asyncio.run(AsyncClient(settings=fleet.client.settings).artifact(job.id, "out/a.txt")) == b"one\r\n"
    with pytest.raises(JobNotFound, match="no artifact"):
        fleet.client.artifact(job.id, "calc.py")

    followed = fleet.client.wait(fleet.client.follow_up(job.id, "Again", files={"in/a.txt": "two\n"}).id, 60)
    assert [fleet.client.artifact(followed.id, path) for path in followed.result.artifacts] == [b"two\n", BYTES]

    through_link = fleet.run(repo="r", files={"outside/planted": "x"})
    assert ("outside is a link" in through_link.error.message, (fleet.folder / "planted").exists()) == (True, False)


def test_whatever_is_not_kept_or_not_honoured_is_named(fleet):
    (fleet.folder / "canary").write_text("private")
    makes = (
        f"ln -s {fleet.folder} up; ln -s up/canary link; echo $MY_TOKEN > leak; printf %999s x > big; echo 1 > ok; cat"
    )
    backend = agent(makes, pass_env=["MY_TOKEN"], instructions="First.", mcp_servers={"facts": {"command": "true"}})
    start(fleet, {"makes": backend}, chain=["makes"], limits={"artifact_bytes": 100})
    options = {"effort": "high", "instructions": "Second.", "files": {"a.gif": b"GIF89a"}}
    result = fleet.run(artifacts=["[blo]*", "up/canary"], **options).result

    assert (result.artifacts, result.text.startswith("First.\n\nSecond.\n\ntask")) == (("ok",), True)
    assert set(result.warnings) >= {
        "Not kept as artifacts, as they are links or special files: link, up",
        "Not kept as artifacts, as they hold one of the worker's secrets: leak",
        "Not kept as artifacts, as they would pass limits.artifact_bytes (100 bytes): big",
        "makes cannot be given an effort, so effort high was ignored",
        "makes cannot be given mcp_servers, so it ran without: facts",
        "makes cannot be sent these images, so they are only files in its folder: a.gif",
    }


def test_an_ignored_artifact_outlives_the_attempt_that_made_it(fleet):
    backends = {"dies": agent("mkdir out; cp given out/report; echo x >> calc.py; exit 1"), "ends": agent("cat given")}
    start(fleet, backends, retry={"attempts": 1})
    job = fleet.run(repo="r", chain=["dies", "ends"], handover=True, files={"given": "half"}, artifacts="out/*")
    assert (job.result.text, job.result.changed_files) == ("half", ("calc.py",))
    assert fleet.client.artifact(job.id, "out/report") == b"half"


def test_an_edit_to_a_given_file_that_is_an_artifact_outlives_its_attempt_and_its_job(fleet):
    backends = {
        "dies": agent("echo first >> report; echo working; exit 1"),
        "ends": agent("echo more >> report; echo done"),
    }
    start(fleet, backends, retry={"attempts": 1})
    job = fleet.run(repo="r", chain=["dies", "ends"], handover=True, files={"report": "given\n"}, artifacts="report")
    assert fleet.client.artifact(job.id, "report") == b"given\nfirst\nmore\n"

    def followed(**options):
        follow_up = fleet.client.follow_up(job.id, "Again", chain=["ends"], **options)
        return fleet.client.artifact(fleet.client.wait(follow_up.id, 60).id, "report")

    assert followed() == b"given\nfirst\nmore\nmore\n"
    assert followed(files={"report": "new\n"}) == b"new\nmore\n"


def test_flags_job_files_and_schedules_carry_files(fleet):
    start(fleet, {"copies": agent("cp -r in out; echo done")}, chain=["copies"])
    (fleet.folder / "data").mkdir()
    (fleet.folder / "data" / "b").write_bytes(BYTES)
    flags = ["--files", f"in={fleet.folder}/data", "--artifacts", "out/**", "--metadata", '{"row": 1}']
    job = json.loads(fleet.cli("run", "Copy", "--json", *flags).stdout)
    assert (job["metadata"], fleet.cli("artifact", job["id"]).stdout) == ({"row": 1}, "out/b\n")
    fleet.cli("artifact", job["id"], "--to", fleet.folder / "saved")
    assert (fleet.folder / "saved/out/b").read_bytes() == BYTES

    (fleet.folder / "jobs.csv").write_text("prompt,files,artifacts\nCopy,in/c=data/b,out/c\n")
    assert fleet.cli("submit", "--file", fleet.folder / "jobs.csv").returncode == 0
    from_file = fleet.client.list(limit=1)[0]
    fleet.client.schedule("copy", "Copy", every=3600, files={"in/c": BYTES}, artifacts="out")
    for job in (from_file, fleet.client.run_schedule("copy")):
        assert fleet.client.artifact(fleet.client.wait(job.id, 60).id, "out/c") == BYTES


def test_bad_files_and_metadata_are_refused_before_anything_is_stored(fleet):
    fleet.configure(limits={"files_bytes": 10})
    paths = ["../x", "/etc/x", "a/../../x", ".GIT/config", "", ".", "a\nb", "a\\b", "n" * 256]
    bad = [{"files": {path: "x"}} for path in paths] + [{"artifacts": [path]} for path in paths]
    bad += [{"files": files} for files in ({"a": "x", "a/b": "x"}, {"a": "x", "./a": "x"}, {"a": 1}, {"a": "x" * 11})]
    bad += [{"files": {"a": {"base64": "?"}}}, {"effort": "huge"}, {"instructions": " "}]
    bad += [{"metadata": value} for value in ({1: 2}, float("nan"), {"a": object()}, "\ud800", "x" * 70_000)]
    for options in bad:
        with pytest.raises(InvalidInput, match=next(iter(options))):
            fleet.client.submit("task", **options)
    assert fleet.client.ids() == []

    job = fleet.client.submit("task", files={"a": "x"}, idempotency_key="k")
    assert fleet.client.submit("task", files={"a": b"x"}, idempotency_key="k").id == job.id
    with pytest.raises(Conflict):
        fleet.client.submit("task", files={"a": "y"}, idempotency_key="k")
    with pytest.raises(Conflict, match="no artifacts yet"):
        fleet.client.artifact(job.id, "a")


def test_the_api_takes_files_and_gives_artifacts_as_downloads_also_from_the_archive(fleet):
    archive = {"url": (fleet.folder / "archive").as_uri(), "after_seconds": 0}
    start(fleet, {"copies": agent("cp -r in out; echo done")}, chain=["copies"], archive=archive)
    files = {'in/é "x".html': {"base64": base64.b64encode(BYTES).decode()}}
    body = {"prompt": "Copy", "files": files, "artifacts": ["out"], "metadata": "m" * 2000}
    with caller(serve(fleet)) as api:
        job = fleet.client.wait(api.post("/v1/jobs", json=body).json()["id"], 60)
        fleet.await_job(job, lambda job: fleet.client.summary(job.id).archived)
        followed = fleet.client.wait(fleet.client.follow_up(job.id, "Again").id, 60)
        for job_id in (job.id, followed.id):
            reply = api.get(f'/v1/jobs/{job_id}/artifacts/out/é "x".html')
            assert (reply.content, reply.headers["content-type"]) == (BYTES, "application/octet-stream")
        assert reply.headers["content-disposition"] == "attachment; filename*=UTF-8''%C3%A9%20%22x%22.html"
        assert problem(api.get(f"/v1/jobs/{job.id}/artifacts/..%2Fx"), 404)["code"] == "artifact_not_found"
    assert fleet.client.get(job.id).metadata == body["metadata"]
