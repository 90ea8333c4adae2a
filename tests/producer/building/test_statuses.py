"""Writing a build's progress into a tracker that people edit too."""

import json

import pytest

from shunter import Build, InvalidInput
from shunter.building.statuses import write_statuses
from shunter.tracker import load, parse
from tests.support.trackers import feature, tracker_data

STARTED_FROM = parse(tracker_data(feature(1), feature(2), feature(3)))
BUILT = Build(features=[{"id": f"F00{number}", "name": "", "state": "built"} for number in (1, 2, 3)])


def test_only_statuses_change_and_not_that_of_a_feature_edited_meanwhile(tmp_path):
    data = tracker_data(feature(1), feature(2, description="Edited"), feature(3, status="verified"), feature(4))
    data["metadata"]["project_context"] = {"own": ["é", None]}
    real = tmp_path / "real.json"
    real.write_text(json.dumps(data))
    real.chmod(0o600)
    link = tmp_path / "tracker.json"
    link.symlink_to(real)

    write_statuses(link, STARTED_FROM, BUILT)
    written = json.loads(real.read_text())
    assert load(link).features[0].tasks[0].completed_at
    data["features"][0]["status"] = "completed"
    data["features"][0]["tasks"][0] |= {"status": "completed"}
    del written["features"][0]["tasks"][0]["completed_at"]
    assert (written, real.stat().st_mode & 0o777, set(tmp_path.iterdir())) == (data, 0o600, {real, link})


def test_a_file_that_is_half_edited_is_left_alone(tmp_path):
    path = tmp_path / "tracker.json"
    path.write_text('{"features": [')
    with pytest.raises(InvalidInput):
        write_statuses(path, STARTED_FROM, BUILT)
    assert path.read_text() == '{"features": ['
