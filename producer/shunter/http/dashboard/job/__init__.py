"""A job's page, one module for each of its sections, and the job's parts as files."""

from shunter.http.dashboard.job.downloads import download
from shunter.http.dashboard.job.view import page

__all__ = ["download", "page"]
