"""The archive and deletion through real workers, the command line, the API and the released producer."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from shunter import Client, Settings
from tests.support import api
from tests.support.agents import ECHO, REFUSED, agent
from tests.support.mock_apis import claude, codex, gemini
from tests.support.real_clis import claude_backend, codex_backend, gemini_backend
from tests.support.tools import released_producer
from tests.support.waiting import until

PROMPT = "Mend the zebra. " * 1000
TOKENS = {"ops": {"token": "o" * 32, "role": "operator"}, "service": {"token": "s" * 32}}

RELEASED_PROGRAM = """
import json, shunter
client = shunter.Client()
assert "released" in shunter.__file__
listed = [job.model_dump(mode="json") for job in client.list()]
answer = client.wait(client.submit("from the past").id, 60).result.text
cancelled = client.cancel(client.submit("never", queue="unserved").id).state
print(json.dumps([listed, answer, cancelled]))
"""


def start(fleet, **settings):
    archive = {"url": (fleet.folder / "archive").as_uri(), "after_seconds": 0}
    return fleet.start(backends={"a": agent(ECHO), "no": agent(REFUSED)}, archive=archive, **settings)


def archived(fleet, prompt=PROMPT, **options):
    job = fleet.run(prompt, **options)
    until(lambda: fleet.client.summary(job.id).archived, 60)
    return job


def objects(folder):
    return list(folder.rglob("*.zst"))


def test_a_worker_archives_and_every_front_end_reads_retries_and_deletes(fleet):
    start(fleet, tokens=TOKENS)
    server = api.serve(fleet)
    done, failed = archived(fleet, tags=["x"]), archived(fleet, chain="no")
    whole = [job.model_dump(mode="json") for job in (failed, done)]

    assert json.loads(fleet.cli("list", "--json").stdout) == whole
    assert PROMPT.strip() in fleet.run("Go on", after=[done.id]).result.text
    with api.caller(server, "o" * 32) as operator, api.caller(server, "s" * 32) as service:
        assert service.get("/v1/jobs").json()["jobs"][1:] == whole
        assert "prompt" not in service.get("/v1/summaries").json()["jobs"][0]
        assert "shunter_archive_failing 0.0" in service.get("/metrics").text
        api.problem(service.delete(f"/v1/jobs/{done.id}"), 403)
        api.problem(service.post("/v1/bulk/cancel", json={"all": True}), 403)
        for body in ({"confirm": True}, {"tag": ["x"]}, {"tag": [], "confirm": True}, {"tags": ["x"]}):
            api.problem(operator.post("/v1/bulk/purge", json=body), 422)

        assert len(operator.post("/v1/bulk/retry", json={"all": True, "chain": "a"}).json()["jobs"]) == 1
        assert fleet.client.wait(failed.id, 60).result.text.strip() == PROMPT.strip()
        queued = fleet.client.submit("never", queue="unserved")
        api.problem(operator.delete(f"/v1/jobs/{queued.id}"), 409)
        assert operator.post("/v1/bulk/cancel", json={"queue": "unserved"}).json()["jobs"][0]["state"] == "cancelled"
        assert operator.delete(f"/v1/jobs/{queued.id}").json()["id"] == queued.id
        assert operator.post("/v1/bulk/purge", json={"tag": ["x"], "confirm": True}).json()["jobs"][0]["id"] == done.id

    assert (fleet.cli("purge", "--all").returncode, len(fleet.client.ids())) == (2, 2)
    assert fleet.cli("purge", "--all", stdin="y\n").stdout == "Deleted 2 job(s).\n"
    until(lambda: not objects(fleet.folder / "archive"), 60)


def test_the_released_producer_works_on_and_is_told_what_it_cannot_read(fleet):
    start(fleet)
    archived(fleet)
    env = fleet.env | {"PYTHONPATH": released_producer()}

    printed = subprocess.check_output([sys.executable, "-c", RELEASED_PROGRAM], env=env, cwd=fleet.bin, timeout=120)

    [listed], answer, cancelled = json.loads(printed)
    assert (answer.strip(), cancelled, listed["state"]) == ("from the past", "cancelled", "succeeded")
    assert listed["prompt"].startswith("Mend the zebra.")
    assert all("Moved to the archive" in text for text in (listed["prompt"], listed["result"]["text"]))


def test_pages_and_event_streams_read_the_archive_and_name_its_outage(fleet):
    start(fleet)
    job, unseen = archived(fleet), archived(fleet)  # the server remembers a job whose page it has shown
    folder = fleet.folder / "archive"
    paths = ("/jobs/{}", "/v1/jobs/{}/events", "/v1/jobs/{}/logs", "/v1/jobs")
    with api.caller(api.serve(fleet)) as caller:
        assert [PROMPT[:2000] in caller.get(path.format(job.id)).text for path in paths] == [True] * 4

        folder.rename(folder.with_name("unmounted"))

        for path in paths:
            response = caller.get(path.format(unseen.id))
            assert (response.status_code, "Cannot use the archive" in response.text) == (503, True)
        assert "Mend the zebra" in caller.get("/").text


def test_jobs_go_on_during_an_outage_and_one_that_needs_the_archive_waits_unpaid(fleet):
    start(fleet, lease_seconds=3)
    earlier = archived(fleet)
    folder = fleet.folder / "archive"
    away = folder.rename(folder.with_name("unmounted"))

    later = fleet.client.submit("Go on", after=[earlier.id])
    assert fleet.run(PROMPT).state == "succeeded"
    until(lambda: fleet.client.overview().archive.error, 60)
    first = fleet.await_job(later, lambda job: job.attempts and job.attempts[0].error, 60).attempts[0]
    assert (first.error.category, first.exit_code) == ("interrupted", None)
    assert "Cannot use the archive" in first.error.message

    away.rename(folder)

    assert PROMPT.strip() in fleet.client.wait(later.id, 60).result.text
    until(lambda: fleet.client.overview().archive.backlog == 0, 60)


def test_doctor_says_whether_this_host_can_use_the_archive(fleet):
    def archive_check():
        checks = json.loads(fleet.cli("doctor", "--json").stdout)["checks"]
        return next(check for check in checks if check["name"] == "archive")

    folder = fleet.folder / "archive"
    fleet.configure(archive={"url": folder.as_uri()})
    assert (archive_check()["status"], list(folder.iterdir())) == ("ok", [])
    folder.rmdir()
    folder.touch()
    assert archive_check()["detail"].startswith(f"Cannot use the archive at {folder.as_uri()}")


def test_one_off_commands_archive_into_a_folder_with_no_set_up(laptop):
    laptop.configure(backends={"a": agent(ECHO)})
    folder = Path(laptop.env["SHUNTER_HOME"]) / "archive"

    job = json.loads(laptop.cli("run", "hello", "--json").stdout)

    assert (len(objects(folder)), laptop.cli("logs", job["id"]).stdout.strip()) == (1, "hello")
    assert laptop.cli("delete", job["id"][:8]).returncode == 0
    assert list(folder.iterdir()) == []


def test_what_the_real_clis_kept_goes_with_the_job_even_if_their_worker_was_away(fleet):
    with (
        codex.MockOpenAI([codex.say("Hi.")] * 2) as openai,
        claude.MockAnthropic([claude.text("Hi.")] * 2) as anthropic,
        gemini.MockGemini([gemini.text("Hi.")] * 2) as google,
    ):
        homes = fleet.folder / "homes"
        backends = {
            "codex": codex_backend(openai, homes),
            "claude": claude_backend(anthropic, homes),
            "gemini": gemini_backend(google, homes),
        }
        worker = fleet.start(backends=backends)
        for word in ("zebra", "okapi"):
            jobs = [fleet.client.submit(f"Mend the {word}", chain=name, tags=[word]) for name in backends]
            assert [fleet.client.wait(job.id, 150).state for job in jobs] == ["succeeded"] * 3
    worker.stop()

    def clis_that_hold(word):
        with suppress(FileNotFoundError):  # the worker is deleting them meanwhile
            files = [path for path in homes.rglob("*") if path.is_file()]
            return len({path.relative_to(homes).parts[0] for path in files if word.encode() in path.read_bytes()})

    with Client(settings=Settings(redis_url=fleet.redis.url, home=fleet.folder / "another host")) as elsewhere:
        elsewhere.purge(tag="zebra")
    assert clis_that_hold("Mend the zebra") == 3

    worker = fleet.worker()
    until(lambda: clis_that_hold("Mend the zebra") == 0, 60, every=0.5)
    assert clis_that_hold("Mend the okapi") == 3
    worker.stop()

    fleet.start(backends=backends, retention_days=0.5 / 86400)
    until(lambda: clis_that_hold("Mend the okapi") == 0, 60, every=0.5)


@pytest.mark.parametrize("url", ["/var/archive", "file://relative", "ftp://host/x", "s3://key:secret@bucket", "s3://"])
def test_an_address_that_cannot_work_or_holds_a_login_is_refused(url):
    with pytest.raises(ValueError, match=r"archive\.url"):
        Settings(archive={"url": url})
