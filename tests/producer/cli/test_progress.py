"""The lines that a command prints while it waits for a job."""

import pytest

from shunter.cli import views
from tests.support.trackers import NOW, job


@pytest.mark.parametrize(
    ("event", "detail", "shown"),
    [
        ("queued", "", ""),
        ("started", "attempt 1 on codex", "attempt 1 on codex"),
        ("resumed", "from the checkpoint of attempt 1", "resumed from the checkpoint of attempt 1"),
        ("handed_over", "from job 3f9a", "handed over from job 3f9a"),
        ("started_afresh", "its checkpoint is damaged", "started afresh: its checkpoint is damaged"),
        ("approved", "to start, by ops", "approved to start, by ops"),
        ("succeeded", "on claude", "succeeded on claude"),
        ("cancelled", "Cancelled by ops", "Cancelled by ops"),
        ("of_a_later_release", "", "of a later release"),
    ],
)
def test_each_line_says_what_happened(capsys, event, detail, shown):
    views.progress(job(history=[{"at": NOW, "event": event, "detail": detail}]), 0)
    assert capsys.readouterr().err.strip() == shown
