"""`[timeouts]` and `[limits]`: how long and how large things may be."""

from typing import Annotated

from pydantic import (
    Field,
)

from shunter.settings.values import KIB, MIB, Count, Seconds, Section


class Timeouts(Section):
    """`[timeouts]`: how long a worker waits for the programs that it runs."""

    total_seconds: Seconds = 3600
    """For one attempt, unless the job sets its own."""
    silence_seconds: Seconds = 600
    """Too short ends a long thought or a quiet build; too long holds a slot for a stalled stream."""
    exit_seconds: Seconds = 5
    """How long a CLI may stay after its answer. The answer is kept."""
    git_seconds: Seconds = 600
    """For each git command."""


class Limits(Section):
    """`[limits]`: sizes that keep one job from exhausting Redis or a worker."""

    prompt_bytes: Count = MIB
    """A prompt or a PRD, as UTF-8."""
    schema_bytes: Count = 256 * KIB
    """A job's JSON Schema, as JSON."""
    schema_depth: Annotated[int, Field(gt=0, le=100)] = 64
    """How deeply a schema's objects and arrays may nest."""
    answer_bytes: Count = 16 * MIB
    """An agent's answer."""
    patch_bytes: Count = 16 * MIB
    """The patch of an agent's changes."""
    files_bytes: Annotated[int, Field(gt=0, le=64 * MIB)] = 8 * MIB
    """All the files that one job is given."""
    artifact_bytes: Annotated[int, Field(gt=0, le=256 * MIB)] = 32 * MIB
    """All the files that one job keeps. One that does not fit is left out, and named."""
    checkpoint_bytes: Annotated[int, Field(gt=0, le=256 * MIB)] = 32 * MIB
    """A checkpoint's session and files together, before compression. A larger one is not saved."""
    log_bytes: Count = MIB
    """What is kept of one attempt's output: its head and its tail."""
    output_bytes: Count = 256 * MIB
    """All that one attempt may print before it is ended."""
    repo_cache_bytes: Count = 20 * 1024 * MIB
    """One worker's mirrors of repositories."""
    setup_cache_bytes: Count = 20 * 1024 * MIB
    """What set-ups have made, for all the workers that share a `work_dir`. Too little, and they run again and again."""
    job_file_bytes: Count = 256 * MIB
    """A job file, or all the prompts of a folder. It is read whole, since it is checked before any job is stored."""
    jobs_per_file: Count = 100_000
    """The jobs of one job file, or of one call of `submit_many`."""
    jobs_per_team_line: Count = 64
    """The jobs that one team line may make."""
