"""Job files: JSON Lines, a JSON array, YAML, CSV, or Markdown prompts. Each format's module yields `Row`s."""

from shunter.cli.job_files.reading import read_jobs
from shunter.cli.job_files.rows import Row

__all__ = ["Row", "read_jobs"]
