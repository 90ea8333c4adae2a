"""The rows of `shunter doctor` about the sandbox. Each is a real run in one."""

from collections.abc import Iterator
from contextlib import suppress

from shunter.model.backend_types import BACKEND_TYPES
from shunter.settings.sections import Settings
from shunter.text import preview
from shunter_worker.backends import adapter_for
from shunter_worker.backends.base import Check, InstalledBackend
from shunter_worker.backends.checks import sandbox_check_name
from shunter_worker.sandbox import probe
from shunter_worker.sandbox.needs import UnusableSettings
from shunter_worker.sandbox.run import SandboxUnavailable


def host_checks(settings: Settings) -> Iterator[Check]:
    """Whether the sandbox works here. That is an error only if settings rely on it."""
    if settings.sandbox.mode == "container":
        yield Check("sandbox", "ok", "none of its own: the worker's container is the boundary, and agents share it")
        return
    problem = probe.problem_with(settings)
    if settings.sandbox.mode == "off":
        advice = problem or 'It works here: set [sandbox] mode = "bubblewrap", or use --sandbox.'
        yield Check("sandbox", "ok", f"off, so agents can read what this user can. {advice}")
    elif problem:
        yield Check("sandbox", "error", problem)
    else:
        yield Check("sandbox", "ok", "bubblewrap: a trial wrote in its own folder, and could not see the host's file")


def backend_checks(settings: Settings, installed: InstalledBackend) -> Iterator[Check]:
    """Whether the CLI starts in the sandbox, and what of its credential goes in with it."""
    if settings.sandbox.mode != "bubblewrap" or not BACKEND_TYPES[installed.settings.type].program:
        return  # running an unknown program could cost money
    name = sandbox_check_name(installed.name)
    try:
        needs = adapter_for(installed.settings.type).needs(installed.settings, installed.env)
    except UnusableSettings as error:
        yield Check(name, "warning", f"it cannot run there: {error}")
        return
    with suppress(SandboxUnavailable):  # the host's own row says so
        command = needs.command or installed.settings.command
        exit, printed = probe.run_once(settings, [*command, "--version"], needs.env)
        if not exit.succeeded:
            cause = preview(printed or exit.detail)
            yield Check(name, "warning", f"it does not start there: {cause}. Add what it lacks to [sandbox] mounts.")
        elif any(path.exists() for path in needs.logins.values()):
            yield Check(name, "ok", "it starts there, and shares the login, which its agents can read")
        elif needs.provider and needs.provider.keys:
            yield Check(name, "ok", "it starts there, and its key stays outside")
        else:
            yield Check(name, "ok", "it starts there")
