"""The route that gives the files which a job kept."""

from pathlib import PurePosixPath
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends, Path, Response

from shunter.http import problems
from shunter.http.auth import require_caller
from shunter.http.dependencies import JobId, SharedClient

router = APIRouter(
    prefix="/v1",
    tags=["jobs"],
    dependencies=[Depends(require_caller)],
    responses=problems.documented(401, 403, 422, 503),
)


class _Download(Response):
    media_type = "application/octet-stream"


@router.get("/jobs/{id}/artifacts/{path:path}", response_class=_Download, responses=problems.documented(404, 409))
async def get_artifact(
    job_id: JobId, path: Annotated[str, Path(description="One of the job's `result.artifacts`.")], client: SharedClient
) -> Response:
    """The file's bytes, always as a download: an agent wrote it, so no browser may show or run it."""
    return as_download(path, await client.artifact(job_id, path))


def as_download(path: str, content: bytes) -> Response:
    """A kept file, with the headers that make a browser save it."""
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(PurePosixPath(path).name, safe='')}",
        "Content-Security-Policy": "default-src 'none'; sandbox",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "private, no-store",
    }
    return _Download(content, headers=headers)
