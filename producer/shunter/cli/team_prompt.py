"""Reading team commands from a terminal, with history and completion."""

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.output import create_output

# A name that is being typed: after a stage's `@` and any earlier names of its list, or after an unescaped `$`.
_PARTIAL_NAME = re.compile(r"(?:(?:^\s*|->\s*)@(?:[\w-]+,)*|(?<!\\)\$)([\w-]*)\Z")


class NameCompleter(Completer):
    """Completes an agent after a stage's `@`, a comma in its list, or `$`; and the prompt's own commands."""

    def __init__(self, agents: Sequence[str], commands: Sequence[str]) -> None:
        self._agents = agents
        self._commands = commands

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        line = document.text_before_cursor
        if not line:
            return
        partial_name = _PARTIAL_NAME.search(line)
        if partial_name:
            yield from _completions(partial_name[1], self._agents)
        else:
            yield from _completions(line, self._commands)


def _completions(typed: str, choices: Sequence[str]) -> list[Completion]:
    return [Completion(choice, start_position=-len(typed)) for choice in choices if choice.startswith(typed)]


def open_prompt(team: str, completer: Completer, history_file: Path) -> PromptSession[str]:
    """The prompt of a team's shell. It is drawn on stderr, so that stdout holds only results."""
    return PromptSession(
        f"{team}> ", completer=completer, history=_history(history_file), output=create_output(sys.stderr)
    )


def _history(path: Path) -> History:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)  # tasks may hold things that other users should not read
    except OSError:
        return InMemoryHistory()
    return FileHistory(path)
