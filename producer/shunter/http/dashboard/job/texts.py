"""A job's long texts: whole for a download, and cut to what a page can hold."""

import json
from dataclasses import dataclass

from shunter.model.job import Job

# A page shows at most this much of any one text, so that it stays quick to draw and to refresh.
_SHOWN_CHARS = 60_000
_SHOWN_LINES = 2000


@dataclass(frozen=True)
class Excerpt:
    """As much of a downloadable part as a page can hold."""

    name: str
    """The part's file name, such as `answer.txt`."""
    text: str
    """The start of the part."""
    total_chars: int
    """The length of the whole part."""

    @property
    def cut(self) -> bool:
        """Whether the download has more than the page."""
        return len(self.text) < self.total_chars


def texts_by_file_name(job: Job) -> dict[str, str]:
    """The job's prompt, answer and patches, without those that are empty."""
    texts: dict[str, str | None] = {"prompt.txt": job.prompt}
    for attempt in job.attempts:
        texts[f"attempt-{attempt.number}.patch"] = attempt.patch
    if job.result:
        texts["answer.txt"] = job.result.text
        texts["changes.patch"] = job.result.patch
        if job.result.data is not None:
            texts["answer.json"] = json.dumps(job.result.data, indent=2, ensure_ascii=False)
    return {name: text for name, text in texts.items() if text}


def excerpt(name: str, text: str) -> Excerpt:
    """The start of the part of that name."""
    lines = text[:_SHOWN_CHARS].split("\n")
    return Excerpt(name, "\n".join(lines[:_SHOWN_LINES]), total_chars=len(text))
