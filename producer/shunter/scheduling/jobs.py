"""From a schedule to its jobs. The check at saving, a tick and "run now" all take this one way."""

from dataclasses import replace
from datetime import datetime

from shunter.settings.sections import Settings
from shunter.store import Store
from shunter.store.new_jobs import NewJob
from shunter.store.schedules import JobTemplate, own_name
from shunter.submission.grouping import as_batch
from shunter.submission.intake import Intake
from shunter.submission.request import JobRequest
from shunter.submission.tenant_limits import attributed

# What `Intake` makes of a schema. A pydantic model exists only in the process that saved the schedule.
_SCHEMA_FIELDS = ("json_schema", "pydantic_rules", "warnings")


class ScheduledJobs:
    """Checks each job as `submit` would, against the fleet as it is at that moment."""

    def __init__(self, settings: Settings, store: Store) -> None:
        # Any worker may fire any schedule, so the default chain and the agents must be those of the job's queue.
        given = settings.model_fields_set - {"chain", "agents"}
        self._intake = Intake(Settings.model_construct(given, **dict(settings)), store)

    def template(self, request: JobRequest) -> JobTemplate:
        """What a schedule keeps of its job. Raises `InvalidInput` if the job would be refused now."""
        request = attributed(request, self._intake.store.tenant)
        spec = self._intake.prepare(request).spec
        return JobTemplate(
            request=request.model_dump(mode="json", by_alias=True, exclude_defaults=True),
            schema_fields={name: spec[name] for name in _SCHEMA_FIELDS if name in spec},
        )

    def job(self, name: str, template: JobTemplate, tick: datetime | None, by: str | None = None) -> NewJob:
        """The job of one run: for a tick, or else because `by` asked for it."""
        name = own_name(name)
        job = self._intake.prepare(JobRequest.parse({**template.request, "schema": None}))
        spec = {**job.spec, **template.schema_fields, "schedule": name}
        if tick is not None:
            spec["scheduled_for"] = tick.isoformat()
        labels = [*job.labels, f"schedule:{name}"]
        if job.tenant:  # the name by which an operator may know it
            labels.append(f"schedule:{job.tenant}:{name}")
        job = replace(job, spec=spec, labels=labels, by=by or f"schedule {name}")
        [job] = as_batch(self._intake.store, [job], "schedule", name)
        return job
