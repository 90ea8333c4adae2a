"""What the commands that `forking` starts have imported already."""

import gc
import importlib
import pkgutil

import shunter.cli.commands
import shunter.cli.typer_app
import shunter.http.app
import shunter_worker.cli.doctor
import shunter_worker.cli.worker
import shunter_worker.worker  # noqa: F401

for module in pkgutil.iter_modules(shunter.cli.commands.__path__, "shunter.cli.commands."):
    importlib.import_module(module.name)
gc.freeze()
