"""`run` starts its worker before it knows whether it will need one."""

import psutil

from tests.support.agents import agent


def test_a_refused_run_leaves_no_process(laptop):
    done = laptop.cli("run", "task", "--chain", "codx")

    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert laptop.leftovers() == []


def test_a_run_whose_settings_file_names_a_fleet_keeps_no_worker(fleet):
    fleet.configure(redis_url=fleet.redis.url)

    command = fleet.spawn("run", "task", env={"SHUNTER_REDIS_URL": ""}).await_text("No live worker")

    assert psutil.Process(command.pid).children() == []


def test_a_worker_that_cannot_be_imported_says_why(laptop, tmp_path):
    (tmp_path / "celery.py").write_text("raise ImportError('this Celery is broken')")
    laptop.configure(backends={"a": agent("echo ok")})

    done = laptop.cli("run", "task", env={"PYTHONPATH": str(tmp_path)})

    assert done.returncode == 1
    assert "The embedded worker stopped: ImportError: this Celery is broken" in done.stderr
