"""The steps that only codex's session files have: usage as it grows, polls, some denials, and all of its sub-agents."""

import re
from contextlib import suppress
from pathlib import Path

from shunter.model.attempt import Usage
from shunter_worker.backends.codex.denials import rejection, sandbox_denial
from shunter_worker.backends.codex.files import find_session_file, later_session_files
from shunter_worker.backends.reading.json_lines import EventReader
from shunter_worker.backends.reading.session_file import SessionFile, predates
from shunter_worker.backends.reading.spending import added, growth
from shunter_worker.backends.reading.value import Value
from shunter_worker.backends.steps import Step, StepType

SHELL_TOOL = "exec_command"
PATCH_TOOL = "apply_patch"

_POLL_TOOL = "write_stdin"
_SPAWN_TOOL = "spawn_agent"
_PATCHED_PATH = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.*)", re.MULTILINE)
_EXITED = re.compile(r"^Process exited with code (\d{1,3})$", re.MULTILINE)
_MOST_PENDING_CALLS = 100
# codex keeps two running totals. If a run is cut off between them, they differ for the rest of the session.
_AT_REPLY = "thread_token_usage"
_AFTER_TOOLS = "total_token_usage"  # the one that `turn.completed` reports


class _Thread:
    """The main agent or a sub-agent. codex counts each one's tokens from its first run on, resumed or not."""

    def __init__(self, thread_id: str) -> None:
        self.id = thread_id
        self.file: SessionFile | None = None
        self.spent_earlier = {_AT_REPLY: Usage(), _AFTER_TOOLS: Usage()}
        self.spent = Usage()
        self.pending_calls: dict[str, Step] = {}


class Rollouts:
    """Follows the files of one run, and reports what is in them to its reader."""

    def __init__(self, reader: EventReader, thread_id: str) -> None:
        self._reader = reader
        self._main = _Thread(thread_id)
        self._main_path: Path | None = None
        self._subagents: list[_Thread] = []
        self._has_spawned = False
        self._identified: set[Path] = set()

    @property
    def found(self) -> bool:
        """Whether the main agent's file was found."""
        return self._main_path is not None

    def read(self) -> None:
        """Takes in what was written since the last call."""
        if self._main_path is None:
            self._main_path = find_session_file(self._reader.request.env, self._main.id)
            if self._main_path is None:
                return
            self._main.file = SessionFile(self._main_path, b'"payload"')
            self._skip_earlier_runs(self._main.file)
        self._read_thread(self._main)
        if self._has_spawned:
            self._find_subagents(self._main_path)
        for thread in self._subagents:
            self._read_thread(thread)

    def total(self, reported: Value) -> Usage:
        """The run's usage, given that of `turn.completed`, which has earlier runs in it and no sub-agent."""
        own = growth(self._main.spent_earlier[_AFTER_TOOLS], _usage(reported))
        return added(own, *(thread.spent for thread in self._subagents))

    def _skip_earlier_runs(self, file: SessionFile) -> None:
        """By their length and not by their times, which another host's clock may have written."""
        resumed = self._reader.request.resumed
        for record in file.new_records(up_to=resumed.transcript_bytes if resumed else 0):
            self._main.spent_earlier.update(_totals_in(record["payload"]))

    def _find_subagents(self, main_path: Path) -> None:
        """Each file's first record names the session that it belongs to, however deep the sub-agent is."""
        for path in later_session_files(self._reader.request.env, main_path):
            if path in self._identified:
                continue
            with suppress(StopIteration):  # it is still empty
                opening = next(SessionFile(path, b'"payload"').new_records())["payload"]
                self._identified.add(path)
                if self._main.id in (opening["session_id"].text, opening["parent_thread_id"].text):
                    thread = _Thread(opening["id"].text)
                    thread.file = SessionFile(path, b'"payload"')
                    self._subagents.append(thread)

    def _read_thread(self, thread: _Thread) -> None:
        for record in thread.file.new_records() if thread.file else ():
            payload = record["payload"]
            totals = _totals_in(payload)
            if predates(record, self._reader.started_at):
                thread.spent_earlier.update(totals)
            elif totals:
                name, total = totals.popitem()
                thread.spent = growth(thread.spent_earlier[name], total)
                self._reader.spending.count(thread.id, thread.spent)
                self._reader.note_usage()
            else:
                self._on_payload(thread, payload)

    def _on_payload(self, thread: _Thread, payload: Value) -> None:
        is_subagent = thread is not self._main
        match payload["type"].text:
            case "function_call" | "custom_tool_call":
                self._on_call(thread, payload)
            case "function_call_output" | "custom_tool_call_output":
                self._on_output(thread, payload["call_id"].text, payload["output"].text)
            case "item_completed" if not is_subagent:
                thread.pending_calls.pop(payload["item"]["id"].text, None)  # codex has printed this one
            case "task_started" if is_subagent:
                self._reader.start_call("ran", thread.id, _SPAWN_TOOL, f"sub-agent {thread.id}", background=True)
            case "task_complete" if is_subagent:
                self._reader.end_call(thread.id)

    def _on_call(self, thread: _Thread, call: Value) -> None:
        tool = call["name"].text
        if tool == _SPAWN_TOOL:
            self._has_spawned = True
        step_type: StepType = "ran"
        text = Value.parse(call["arguments"].text)["cmd"].text
        if tool == PATCH_TOOL:
            step_type = "edited"
            text = ", ".join(_PATCHED_PATH.findall(call["input"].text))
        call_id = call["call_id"].text
        if thread is not self._main or tool == _POLL_TOOL:
            self._reader.start_call(step_type, call_id, tool, text)
        elif len(thread.pending_calls) < _MOST_PENDING_CALLS:
            thread.pending_calls[call_id] = Step(step_type, text, call_id=call_id, tool=tool)

    def _on_output(self, thread: _Thread, call_id: str, output: str) -> None:
        header, _, printed = output.partition("\nOutput:\n")
        unprinted = thread.pending_calls.pop(call_id, None)
        call = unprinted or self._reader.open_calls.get(call_id)
        if call is None:
            return
        if unprinted and "Process running with session ID" in header:
            self._move_to_background(call.text)
            return

        denial = rejection(output)
        exited = _EXITED.search(header)
        if exited and call.tool != _POLL_TOOL:
            denial = sandbox_denial(self._reader.request, call.text, int(exited[1]), printed)
        if unprinted and denial:  # codex prints no event for most calls that it denies
            self._reader.start_call(call.type, call_id, call.tool, call.text)
        self._reader.end_call(call_id, error=denial, denied=denial is not None)

    def _move_to_background(self, command: str) -> None:
        for step in self._reader.open_calls.foreground:
            if step.text == command:
                self._reader.move_to_background(step.call_id)


def _totals_in(payload: Value) -> dict[str, Usage]:
    found = {_AFTER_TOOLS: payload["info"][_AFTER_TOOLS], _AT_REPLY: payload[_AT_REPLY]}
    return {name: _usage(tokens) for name, tokens in found.items() if tokens}


def _usage(tokens: Value) -> Usage:
    return Usage(
        input_tokens=tokens["input_tokens"].count,
        output_tokens=tokens["output_tokens"].count,
        cached_tokens=tokens["cached_input_tokens"].count,
    )
