"""The real clients, over a store in memory. No method of theirs is written again here."""

import asyncio
from datetime import timedelta
from typing import Any

from shunter.client.aio import AsyncClient
from shunter.client.sync import Client
from shunter.errors import Conflict, InvalidInput
from shunter.model.job import Job
from shunter.settings.sections import Settings
from shunter.store import Store
from shunter.testing.memory.database import MemoryDatabase, MemoryStore
from shunter.testing.replies import PENDING, Answer, Reply
from shunter.testing.worker import ScriptedWorker

__all__ = ["PENDING", "AsyncFakeClient", "FakeClient", "Reply"]

_DEFAULT_ANSWER = "ok"


class FakeClient(Client):
    """A `Client` that needs no Redis and no worker. A job is answered as soon as nothing holds it back."""

    def __init__(self, answer: Answer = _DEFAULT_ANSWER, *, settings: Settings | None = None) -> None:
        """`answer` is what every job gets, or a function from the job to that.

        It may be text, a JSON value or pydantic model, a `Reply`, a `Failure` or its `Category`, or `PENDING`.
        `settings` stand for the fleet's, such as its repositories. The environment and the settings file are not read.
        """
        super().__init__(settings=settings or Settings())
        self.answer: Answer = answer
        """It can be replaced at any time, for the attempts that start from then on."""
        self._database = MemoryDatabase(self.settings)
        self._worker = ScriptedWorker(self.settings, self._database, self._answer_to)
        self._database.work = self._worker.work

    def finish(self, job_id: str, answer: Answer) -> Job:
        """Answers a job that was left `PENDING`, and returns it. Raises `Conflict` if it is not running."""
        job = self.get(job_id)
        if not self._worker.answer(job, lambda job: _given_by(answer, job)):
            raise Conflict(f"Only a running job can be finished, and the state of job {job.id} is {job.state}")
        return self.get(job.id)

    def advance(self, by: float | timedelta) -> None:
        """Moves the fake's clock on by so many seconds, so that delays end and deadlines pass."""
        seconds = by.total_seconds() if isinstance(by, timedelta) else by
        if not seconds >= 0:  # written so that NaN is refused too
            raise InvalidInput(f"The clock cannot advance by {seconds} seconds")
        self._database.keys.clock_offset_seconds += seconds
        self._worker.work()

    def _answer_to(self, job: Job) -> Any:
        return _given_by(self.answer, job)

    def _open_store(self) -> Store:
        return MemoryStore(self.settings, self._database)


class AsyncFakeClient(AsyncClient):
    """`FakeClient` for asyncio. `answer` is still a plain function, and is called in a thread."""

    _client: FakeClient

    def __init__(self, answer: Answer = _DEFAULT_ANSWER, *, settings: Settings | None = None) -> None:
        super().__init__(settings=settings or Settings())
        self._client = FakeClient(answer, settings=self.settings)

    @property
    def answer(self) -> Answer:
        """See `FakeClient.answer`."""
        return self._client.answer

    @answer.setter
    def answer(self, answer: Answer) -> None:
        self._client.answer = answer

    async def finish(self, job_id: str, answer: Answer) -> Job:
        """See `FakeClient.finish`."""
        return await asyncio.to_thread(self._client.finish, job_id, answer)

    async def advance(self, by: float | timedelta) -> None:
        """See `FakeClient.advance`."""
        await asyncio.to_thread(self._client.advance, by)


def _given_by(answer: Answer, job: Job) -> Any:
    return answer(job) if callable(answer) else answer
