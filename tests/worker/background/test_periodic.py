"""What the log says of background work that fails."""

import threading
from unittest.mock import Mock

from shunter.errors import ArchiveUnavailable
from shunter_worker.background import periodic


def test_an_outage_is_logged_once_though_some_rounds_have_nothing_to_do(monkeypatch):
    rounds = [(0, "fails"), (1, "idle"), (5, "fails"), (6, "idle"), (60, "works"), (61, "fails")]
    clock, log, ended = Mock(), Mock(), threading.Event()
    monkeypatch.setattr(periodic, "time", clock)
    monkeypatch.setattr(periodic, "log", log)

    def work():
        clock.monotonic.return_value, outcome = rounds.pop(0)
        if not rounds:
            ended.set()
        if outcome == "fails":
            raise ArchiveUnavailable("It is down")

    periodic.Periodic("archive", 0, work, ended).run()

    assert [call.args[0] for call in log.method_calls] == ["chore_failing", "chore_recovered", "chore_failing"]
