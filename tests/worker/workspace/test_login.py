import os
import subprocess

import pytest

from shunter.settings.repos import RepoSettings
from shunter_worker.workspace.login import login_config


def password_for(asked_url, repo_url, api_url):
    """What the real git would send. The worker's own helper answers `own`."""
    forge = {"type": "github", "api_url": api_url, "project": "acme/billing", "token_env": "FORGE_TOKEN"}
    settings = (
        "credential.helper=!printf 'username=u\\npassword=own\\n' #",
        *login_config(RepoSettings(url=repo_url, forge=forge)),
    )
    options = [part for setting in settings for part in ("-c", setting)]
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "FORGE_TOKEN": "*%s$token\n"}
    command = ["git", *options, "credential", "fill"]
    filled = subprocess.run(command, input=f"url={asked_url}\n", env=env, cwd="/", capture_output=True, text=True)
    return filled.stdout.partition("password=")[2].strip()


@pytest.mark.parametrize(
    ("asked_url", "api_url", "password"),
    [
        ("https://git.example.com/acme/billing.git", "https://git.example.com/api/v3", "*%s$token"),
        ("https://git.example.com/acme/submodule.git", "https://api.git.example.com", "*%s$token"),
        ("https://other.example.com/acme/billing.git", "https://git.example.com/api/v3", "own"),
        ("https://git.example.com:8443/acme/billing.git", "https://git.example.com/api/v3", "own"),
        ("http://git.example.com/acme/billing.git", "https://git.example.com/api/v3", "own"),
        ("https://git.example.com/acme/billing.git", "https://forge.example.com/api/v3", "own"),
    ],
)
def test_git_gives_the_token_to_the_forge_alone(asked_url, api_url, password):
    assert password_for(asked_url, "https://git.example.com/acme/billing.git", api_url) == password
