"""The built package works away from the checkout. `.ci/installs` covers full installs, which need the network."""

import subprocess
import sys
import zipfile

from hatchling.builders.wheel import WheelBuilder

from tests.support.tools import ROOT


def test_the_wheel_holds_every_file_of_both_packages_and_runs_a_job(bare_laptop):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(bare_laptop.folder), versions=["standard"])
    site = bare_laptop.folder / "site"
    zipfile.ZipFile(wheel).extractall(site)

    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.*") if path.is_file() and path.suffix != ".pyc"}

    for package in (ROOT / "producer" / "shunter", ROOT / "worker" / "shunter_worker"):
        assert files(package) <= files(site / package.name)
    env = bare_laptop.env | {"PYTHONPATH": str(site)}
    where = subprocess.check_output(
        [sys.executable, "-c", "import shunter; print(shunter.__file__)"], env=env, text=True
    )
    assert where.startswith(str(site))
    bare_laptop.configure(backends={"a": {"type": "command", "command": ["cat"]}})
    assert bare_laptop.cli("run", "hello", env=env).stdout == "hello\n"
