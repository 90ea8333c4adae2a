"""An author's finished work, while it waits for a verdict."""

from shunter.model.job import Result


class Draft(Result):
    """What the job's result will be, if the reviewer approves."""

    own_patch: str | None = None
    """If the job started from earlier jobs' work: what its author changed on top of that."""

    @property
    def patch_to_review(self) -> str:
        """What the author answers for."""
        if self.own_patch is not None:
            return self.own_patch
        return self.patch or ""

    def approved(self, warnings: list[str]) -> Result:
        """The result, with the review's own warnings added."""
        fields = self.model_dump(exclude={"own_patch"})
        fields["warnings"] = list(dict.fromkeys([*self.warnings, *warnings]))
        return Result.model_validate(fields)
