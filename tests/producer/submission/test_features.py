"""A newer option is a feature. Here `max_tokens` and `require_changes` stand in for two."""

from datetime import UTC, datetime

import pytest

from shunter.errors import InvalidInput
from shunter.model.fleet import WorkerInfo
from shunter.store import Store
from shunter.submission import features
from shunter.submission.known_names import known_names_of
from shunter.submission.request import OPTIONS


@pytest.fixture
def announce(fleet, monkeypatch):
    monkeypatch.setattr(features, "_FIRST_OPTIONS", features._FIRST_OPTIONS - {"max_tokens", "require_changes"})
    store = Store(fleet.client.settings)

    def announce(name, **fields):
        usual = {"queues": ["default"], "concurrency": 1, "max_access": "edit", "started_at": datetime.now(UTC)}
        catalog = known_names_of(fleet.client.settings)
        store.fleet.announce(WorkerInfo(name=name, catalog=catalog, **usual | fields), {}, 600)

    yield announce
    store.close()


def test_every_option_of_the_first_release_still_exists():
    assert OPTIONS.keys() >= features._FIRST_OPTIONS


def test_a_job_records_the_newer_options_that_differ_from_their_defaults(fleet, announce):
    assert fleet.client.submit("p", max_tokens=5, require_changes=False, priority=9).features == ("max_tokens",)
    assert fleet.client.submit("p", max_tokens=None).features == ()


def test_a_newer_option_is_refused_only_while_an_outdated_worker_serves_the_queue(fleet, announce):
    client = fleet.client
    earlier = client.cancel(client.submit("p", max_tokens=5).id)
    announce("new", features=features.supported_features())
    announce("old")
    client = fleet.new_client()

    with pytest.raises(InvalidInput, match="would ignore max_tokens: old"):
        client.submit_many(["p", {"prompt": "p", "max_tokens": 5}])
    with pytest.raises(InvalidInput, match="would ignore max_tokens"):
        client.retry(earlier.id)
    with pytest.raises(InvalidInput, match="would ignore max_tokens"):
        client.retry_many([earlier.id])
    assert client.ids() == [earlier.id]
    assert client.submit("p").state == client.submit("p", max_tokens=5, queue="other").state == "queued"

    announce("old", draining=True)
    assert client.submit("p", max_tokens=5).state == "queued"
