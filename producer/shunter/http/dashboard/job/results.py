"""What a job produced, for its page."""

import asyncio
from typing import Any

from shunter.http.dashboard.endpoint import PageRequest
from shunter.http.dashboard.job.texts import excerpt, texts_by_file_name
from shunter.model.job import Job


async def page_values(request: PageRequest, job: Job) -> dict[str, Any]:
    """What job/results.html, job/attempt_results.html and job/publication.html need, besides `job`."""
    texts = await asyncio.to_thread(texts_by_file_name, job)
    return {"parts": {name: excerpt(name, text) for name, text in texts.items()}}
