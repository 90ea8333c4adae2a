"""`shunter init`: a first shunter.toml for the repository in the current folder."""

from shunter_worker.cli.init.command import init

__all__ = ["init"]
