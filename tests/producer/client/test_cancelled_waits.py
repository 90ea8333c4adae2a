"""A wait that outlived its cancellation would keep `shunter serve` from ending."""

import asyncio
from contextlib import nullcontext

import pytest

from shunter import AsyncClient
from shunter.client.watching import JobWatch
from shunter.store.changes import ChangeListener


@pytest.mark.parametrize("turns_after_waking", range(4))
def test_a_wait_ends_though_its_cancellation_comes_with_a_wake_up(fleet, monkeypatch, turns_after_waking):
    job = fleet.client.submit("task")
    wakes, pausing = [], asyncio.Event()
    monkeypatch.setattr(ChangeListener, "watching", lambda _self, _id, wake: nullcontext(wakes.append(wake)))
    monkeypatch.setattr(JobWatch, "pause_seconds", lambda _self: pausing.set() or 600)

    async def ends():
        async with AsyncClient(settings=fleet.client.settings) as client:
            waiter = asyncio.create_task(client.wait(job.id))
            await pausing.wait()
            wakes[0]()
            for _ in range(turns_after_waking):
                await asyncio.sleep(0)
            waiter.cancel()
            await asyncio.wait([waiter], timeout=30)
            return waiter.cancelled()

    assert asyncio.run(ends())
