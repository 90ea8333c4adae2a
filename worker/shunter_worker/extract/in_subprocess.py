"""Checking an answer in a process of its own.

A pattern such as `^(\\w+ ?)+$` can take years over one sentence, and holds the interpreter's lock meanwhile. In
the worker's process, that would stop every slot and every lease.
"""

import json
import re
import signal
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

from shunter.model.failures import Category, Failure
from shunter.text import preview
from shunter_worker.extract.answer import find_valid
from shunter_worker.rejection import Rejected

CPU_SECONDS = 10
"""For any reply. A long one gets more."""
_CPU_SECONDS_PER_CHAR = 2e-6


def may_be_slow(schema: Mapping[str, Any], pydantic_rules: str | None) -> bool:
    """Whether validating may run a regular expression of the caller's, or work out a fraction such as 1e999999999."""
    if pydantic_rules and re.search("pattern|fraction", pydantic_rules):
        return True
    return bool(re.search(r'"pattern": "|"patternProperties": \{', json.dumps(schema, default=dict)))


def find_valid_in_subprocess(reply: str, schema: Mapping[str, Any], pydantic_rules: str | None) -> Any:
    """Does what `find_valid` does, within a limit on CPU time."""
    seconds = CPU_SECONDS + len(reply) * _CPU_SECONDS_PER_CHAR
    command = [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"]
    request = json.dumps([reply, schema, pydantic_rules, seconds], default=dict)
    # Its own session keeps a Ctrl-C that is meant for the worker away from it.
    child = subprocess.run(command, input=request, capture_output=True, text=True, start_new_session=True)
    if child.returncode == -signal.SIGPROF:
        raise Rejected.of(
            Category.INVALID_OUTPUT,
            f"Checking the answer against the schema's patterns took over {seconds:.0f} s",
            "A string in your answer does not seem to match its `pattern` in the schema.",
            hint="Rewrite any pattern that repeats a repetition, such as (a+)+.",
        )
    if child.returncode:
        message = f"The check of the answer ended with code {child.returncode}: {preview(child.stderr[-200:])}"
        raise Rejected.of(Category.CRASHED, message, hint="Check the worker's memory.")
    outcome = json.loads(child.stdout)
    if "failure" in outcome:
        raise Rejected(Failure.model_validate(outcome["failure"]), outcome["feedback"])
    return outcome["value"]


def _serve() -> None:
    """The child's side: one request on stdin, and its outcome on stdout."""
    reply, schema, pydantic_rules, seconds = json.load(sys.stdin)
    signal.setitimer(signal.ITIMER_PROF, seconds)  # counts CPU time, and ends this process even if the worker is gone
    try:
        outcome = {"value": find_valid(reply, schema, pydantic_rules)}
    except Rejected as rejected:
        outcome = {"failure": rejected.failure.model_dump(mode="json"), "feedback": rejected.feedback}
    print(json.dumps(outcome))
