"""What only the fake does. tests/system/test_client_contract.py holds it to the real client's behaviour."""

import asyncio
import inspect
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pydantic import BaseModel, Field

import shunter
from shunter import AsyncClient, Category, Client, Conflict, Failure, InvalidInput, Settings
from shunter.testing import PENDING, AsyncFakeClient, FakeClient, Reply
from shunter.testing.memory.scripts import Scripts

STORE = Path(shunter.__file__).parent / "store"
REPOS = Settings.model_validate({"repos": {"api": {"url": "unused"}}})
# No method of `Client` runs these.
WORKERS_SCRIPTS = {
    *("announce", "leave_queue", "check_access", "write_even_when_full", "write_part", "drop_part"),
    *("claim_erasures", "settle_erasure", "label", "mend_failures"),
    *("notify_look", "notify_record", "notify_claim", "notify_settle"),
}


class Verdict(BaseModel):
    is_fine: bool = Field(alias="isFine")


def answered(answer, **options):
    fake = FakeClient(answer, settings=REPOS)
    return fake.wait(fake.submit("task", **options).id)


@pytest.mark.parametrize(("real", "fake"), [(Client, FakeClient), (AsyncClient, AsyncFakeClient)])
def test_the_fake_has_the_very_methods_of_the_real_client(real, fake):
    for name, method in inspect.getmembers(real, inspect.isfunction):
        assert name.startswith("_") or getattr(fake, name) is method


def test_every_script_that_a_client_can_run_has_a_stand_in():
    """A new method of `Client` that brings a script of its own fails here, until the fake has that too."""
    sources = [path.read_text() for path in STORE.rglob("*.py") if "worker_side" not in path.parts]
    scripts = {name for source in sources for name in re.findall(r'\.run(?:_raw)?\(\s*"(\w+)"', source)}
    assert "submit" in scripts
    assert {name for name in scripts - WORKERS_SCRIPTS if not hasattr(Scripts, name)} == set()


@pytest.mark.parametrize(
    "answer", [Verdict(isFine=True), {"isFine": True}, '{"isFine": true}', 'So:\n```json\n{"isFine": true}\n```']
)
def test_json_can_be_scripted_in_any_form(answer):
    assert answered(answer, schema=Verdict).result.parse(Verdict).is_fine


def test_a_failure_keeps_its_words_and_what_it_spent():
    job = answered(Reply(Failure.of(Category.QUOTA, "No credit"), log="a\nb", input_tokens=5, cost_usd=0.5))
    assert (job.state, job.error.category, job.error.message) == ("failed", "quota", "No credit")
    assert (job.attempts[0].usage.input_tokens, job.attempts[0].usage.cost_usd) == (5, 0.5)
    assert answered("  ").error.category == "empty_output"


def test_a_patch_names_every_file_that_it_touches():
    patch = "--- a/gone.py\n+++ /dev/null\ndiff --git a/x y b/z\nrename from x y\nrename to z\n"
    assert answered(Reply(patch=patch), repo="api").result.changed_files == ("gone.py", "x y", "z")


@pytest.mark.parametrize("answer", [lambda job: None, lambda job: object(), Reply(patch="+x"), lambda job: len(job)])
def test_a_faulty_script_raises_in_the_test_and_fails_its_job(answer):
    fake = FakeClient(answer)
    with pytest.raises(TypeError):
        fake.submit("task")
    assert fake.list()[0].error.category == "crashed"


def test_a_pending_job_wakes_its_waiter_when_it_is_finished():
    fake = FakeClient(PENDING)
    job = fake.submit("task")
    with ThreadPoolExecutor() as pool:
        waited = pool.submit(fake.wait, job.id, 30)
        fake.finish(job.id, "late")
        assert waited.result().result.text == "late"
    with pytest.raises(Conflict):
        fake.finish(job.id, "again")


def test_the_clock_ends_delays_and_deadlines():
    fake = FakeClient()
    delayed = fake.submit("task", delay=3600)
    doomed = fake.submit("task", after=[delayed.id], deadline=60)
    fake.advance(61)
    assert (fake.get(delayed.id).state, fake.get(doomed.id).error.category) == ("waiting", "expired")
    fake.advance(3600)
    assert fake.get(delayed.id).state == "succeeded"
    with pytest.raises(InvalidInput):
        fake.advance(-1)


def test_a_script_may_call_the_client_and_threads_may_share_it():
    fake = FakeClient()
    fake.answer = lambda job: fake.get(job.id).prompt
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda number: fake.wait(fake.submit(f"n{number}").id, 30).result.text, range(40))
        assert list(answers) == [f"n{number}" for number in range(40)]


def test_the_environment_is_not_read_and_jobs_outlive_close(monkeypatch):
    monkeypatch.setenv("SHUNTER_REDIS_URL", "not a URL")
    with FakeClient() as fake:
        job = fake.submit("task")
    assert fake.get(job.id).state == "succeeded"


def test_the_asynchronous_fake_is_scripted_in_the_same_way():
    async def scenario():
        fake = AsyncFakeClient()
        fake.answer = PENDING
        job = await fake.submit("task", delay=60)
        waiter = asyncio.create_task(fake.wait(job.id, 30))
        await fake.advance(60)
        await fake.finish(job.id, "late")
        return await waiter

    assert asyncio.run(scenario()).result.text == "late"


def test_the_plugin_loads_nothing_heavy():
    script = "import sys, shunter.testing.plugin; print({'pydantic', 'redis'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
