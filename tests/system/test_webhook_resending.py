"""A webhook that was given up on can be sent again."""

import asyncio

import pytest

from shunter import AsyncClient, Conflict
from tests.support.agents import ANSWER, agent
from tests.support.api import caller, problem, serve
from tests.support.receiver import SECRET, Receiver


def test_every_entry_point_sends_a_lost_webhook_again_and_runs_nothing(fleet):
    with Receiver(500) as receiver:
        webhooks = {"allowed_hosts": [receiver.host], "secret": SECRET, "attempts": 1}
        fleet.start(backends={"a": agent(ANSWER)}, webhooks=webhooks)
        client = fleet.client

        def await_webhook(job, state):
            return fleet.await_job(job, lambda job: job.webhook.state == state)

        tags = ["python", "async", "http", "bulk", "bulk", "cli", "rest"]
        jobs = [client.submit("task", webhook=receiver.url, tags=tag) for tag in tags]
        for job in jobs:
            await_webhook(job, "failed")

        client.resend_webhook(jobs[0].id)  # the receiver is still down
        receiver.await_calls(len(jobs) + 1)
        await_webhook(jobs[0], "failed")
        assert len(client.ids(webhook="failed")) == len(jobs)

        receiver.answers[:] = [204]
        client.resend_webhook(jobs[0].id[:10], by="ops")
        assert client.get(jobs[0].id).history[-1].detail == "by ops"

        async def resend():
            async with AsyncClient(settings=client.settings) as asynchronous:
                return await asynchronous.resend_webhooks(tag="async")

        assert [job.id for job in asyncio.run(resend()).jobs] == [jobs[1].id]
        with caller(serve(fleet)) as api:
            assert api.post(f"/v1/jobs/{jobs[2].id}/webhook/resend").status_code == 200
            problem(api.post(f"/v1/jobs/{jobs[2].id}/webhook/resend"), 409)
            assert len(api.post("/v1/bulk/resend", json={"tag": ["bulk"], "dry_run": True}).json()["jobs"]) == 2
            assert len(api.post("/v1/bulk/resend", json={"tag": ["bulk"]}).json()["jobs"]) == 2
        assert fleet.cli("resend", jobs[5].id).returncode == 0
        assert fleet.cli("resend", jobs[5].id).returncode == 2
        assert "1 job(s)" in fleet.cli("resend", "--all", "--yes").stdout

        for job in jobs:
            assert len(await_webhook(job, "delivered").attempts) == 1
            calls = [call for call in receiver.calls if call.job_id == job.id]
            assert len({call.headers["webhook-id"] for call in calls}) == 1
            assert calls[-1].verified()["type"] == "job.succeeded"
        assert (len(receiver.calls), client.ids(webhook="failed")) == (2 * len(jobs) + 1, [])
        with pytest.raises(Conflict, match="no webhook"):
            client.resend_webhook(client.submit("task").id)
