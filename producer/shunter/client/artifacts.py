"""`Client`'s method that reads the files which a job kept."""

from shunter.client.reading import ReadingMethods
from shunter.errors import Conflict, JobNotFound, did_you_mean
from shunter.store.parts import artifact_part
from shunter.text import preview


class ArtifactMethods(ReadingMethods):
    """Only what a result lists can be read."""

    def artifact(self, job_id: str, path: str) -> bytes:
        """One of the files in the job's `result.artifacts`.

        Raises `JobNotFound` if the job kept no such file, and `Conflict` if it has yet to produce a result.
        """
        job = self.get(job_id)
        if job.result is None and not job.ended:
            raise Conflict(f"Job {job.id} has no artifacts yet: it is {job.state}", hint="Wait for it.")
        kept = job.result.artifacts if job.result else ()
        path = str(path).removeprefix("./")
        content = self._store.parts.read(job.id, artifact_part(path)) if path in kept else None
        if content is None:
            hint = did_you_mean(path[:200], kept) or f"`shunter artifact {job.id}` lists what it kept."
            message = f"Job {job.id} has no artifact {preview(path, 100)!r}"
            raise JobNotFound(message, hint=hint, code="artifact_not_found")
        return content
