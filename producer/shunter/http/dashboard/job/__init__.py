"""A job's page, one module for each of its sections, and the pages and files that it leads to."""

from shunter.http.dashboard.job.downloads import download
from shunter.http.dashboard.job.forms import confirm_delete, delete, follow_up, follow_up_form
from shunter.http.dashboard.job.result_pages import artifact, diff
from shunter.http.dashboard.job.steps import given_prompt, raw_log, steps_page
from shunter.http.dashboard.job.view import page

__all__ = [
    "artifact",
    "confirm_delete",
    "delete",
    "diff",
    "download",
    "follow_up",
    "follow_up_form",
    "given_prompt",
    "page",
    "raw_log",
    "steps_page",
]
