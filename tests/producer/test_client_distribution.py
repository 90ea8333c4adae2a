"""shunter-client without the parts that it does not bring. .ci/client-installs really installs it."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from shunter import ArchiveUnavailable
from shunter.store.archive.places import open_place

ROOT = Path(__file__).parents[2]
WHOLE, CLIENT = (tomllib.loads((ROOT / path / "pyproject.toml").read_text())["project"] for path in (".", "producer"))


def names(project):
    extras = [line for lines in project["optional-dependencies"].values() for line in lines]
    return {Requirement(line).name for line in [*project["dependencies"], *extras]} - {project["name"]}


def command_without(module, *arguments):
    script = f"import sys; sys.modules['{module}'] = None; from shunter.cli import main; main()"
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=120)


def test_the_client_is_a_part_of_the_whole_which_does_not_depend_on_it():
    for shared in ("version", "requires-python", "scripts", "entry-points"):
        assert CLIENT[shared] == WHOLE[shared]
    assert names(CLIENT) <= names(WHOLE)
    assert "shunter-client" not in names(WHOLE)


@pytest.mark.parametrize("project", [WHOLE, CLIENT], ids=["shunter", "shunter-client"])
def test_the_extra_all_has_every_other(project):
    extras = project["optional-dependencies"]
    [everything] = extras["all"]
    assert Requirement(everything).extras == extras.keys() - {"all"}


def test_without_the_worker_its_commands_are_not_listed_and_say_what_to_install():
    listed = command_without("shunter_worker", "--help").stdout
    assert "submit" in listed
    assert "doctor" not in listed
    refused = command_without("shunter_worker", "doctor")
    assert refused.returncode == 2
    assert "Install 'shunter'" in refused.stderr


def test_a_bucket_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore.store", None)
    with pytest.raises(ArchiveUnavailable, match=r"shunter-client\[bucket\]"):
        open_place("s3://archive", {})
