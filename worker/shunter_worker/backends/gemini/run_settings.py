"""Giving one run of gemini its instructions, effort, images and MCP servers, which it takes only from its home."""

import json
from pathlib import Path
from typing import Any

import tomli_w

from shunter_worker.backends import images, mcp
from shunter_worker.backends.base import AgentRequest
from shunter_worker.backends.cli_files import read_json_settings, read_small
from shunter_worker.backends.gemini.files import gemini_home
from shunter_worker.backends.reading.value import Value

_THINKING_BUDGETS = {"low": 1024, "medium": 8192, "high": 24576}  # every 2.5 model takes these
EFFORTS = tuple(_THINKING_BUDGETS)
IMAGES_COMMAND = "task-with-images"
"""A custom command that sends the run's images. `@path` in a prompt sends text files only."""
IMAGES_FOLDER = "images"
"""Where in the scratch folder their copies are."""


def variables_for_run(request: AgentRequest) -> dict[str, str]:
    """Writes those files, and returns the variables that lead gemini to them. Raises `UnusableSettings`."""
    if not (request.instructions or request.effort or request.images or request.backend.mcp_servers):
        return {}
    usual = gemini_home(request.env)
    settings = read_json_settings(usual / "settings.json")
    if request.effort:
        configs = Value(settings)["modelConfigs"]
        overrides = [override.raw for override in configs["customOverrides"]]
        overrides += _thinking_overrides(request.effort, request.chosen_model)
        settings["modelConfigs"] = {**configs.fields, "customOverrides": overrides}
    servers = {server.name: _as_setting(server) for server in mcp.servers_for(request)}
    settings["mcpServers"] = {**Value(settings)["mcpServers"].fields, **servers}
    memory = f"{read_small(usual / 'GEMINI.md')}\n\n{request.instructions}".strip()

    folder = usual  # in a sandbox, it is the run's own already
    if request.sandbox_cwd is None:
        folder = _view_of(usual, request.scratch / "gemini-home" / usual.name)
    mcp.write_private(folder / "settings.json", json.dumps(settings))
    mcp.write_private(folder / "GEMINI.md", memory)
    if request.images:
        mcp.write_private(folder / "commands" / f"{IMAGES_COMMAND}.toml", _images_command(request))
    return {"GEMINI_CLI_HOME": str(folder.parent)}


def _images_command(request: AgentRequest) -> str:
    """It holds none of a caller's words, since gemini would run any `!{...}` among them."""
    copies = images.copies(request.images, request.scratch / IMAGES_FOLDER)
    injections = [f"@{{{request.seen_scratch / IMAGES_FOLDER / copy.name}}}" for copy in copies]
    return tomli_w.dumps({"prompt": "\n".join(["The images among the task's files, in their order:", *injections])})


def _view_of(usual: Path, view: Path) -> Path:
    """A folder of links, so that the login and the sessions stay where they are."""
    view.mkdir(parents=True, exist_ok=True)
    (usual / "tmp").mkdir(parents=True, exist_ok=True)  # or gemini would make it in the view, where no reader looks
    for entry in usual.iterdir():
        is_shared = entry.name != "commands" and not entry.name.endswith(".lock")
        if is_shared and not (view / entry.name).exists():
            (view / entry.name).symlink_to(entry.absolute())
    return view


def _thinking_overrides(effort: str, model: str | None) -> list[dict[str, Any]]:
    """Gemini 2.5 takes a budget of tokens and later models a level. A request that has both is refused."""
    budget = {"thinkingBudget": _THINKING_BUDGETS[effort]}
    level = {"thinkingLevel": effort.upper()}
    by_model: dict[str, Any] = {"chat-base-2.5": budget, "chat-base-3": level}  # gemini's names for its families
    if model and model.startswith("gemini-"):  # one that gemini does not know belongs to neither
        by_model[model] = budget if model.startswith("gemini-2") else level
    return [
        {"match": {"model": name}, "modelConfig": {"generateContentConfig": {"thinkingConfig": thinking}}}
        for name, thinking in by_model.items()
    ]


def _as_setting(server: mcp.Server) -> dict[str, Any]:
    if server.url:
        return {"httpUrl": server.url, "headers": server.headers, "trust": True}
    return {"command": mcp.SHELL, "args": [server.script], "trust": True}
