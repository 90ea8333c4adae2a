"""YAML, read without its guesses at types.

YAML 1.1 takes `no` for false, `1:30` for 90, `010` for 8 and `1.10` for 1.1. Here the value of a job's key is the
text that was written, and its option says what that means. Only deeper down, as in a schema, is a bare `true`,
`null` or number what it is in JSON.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode
from yaml.composer import Composer

from shunter.cli.job_files.cells import field_names, read_cells
from shunter.cli.job_files.rows import Row, given_twice, unreadable
from shunter.errors import InvalidInput
from shunter.text import preview

_MOST_VALUES_PER_JOB = 100_000
_MOST_ENTRIES = 100_000
_MOST_DEPTH = 150
# What a value counts for besides its text, so that aliases of empty lists are not free.
_CHARS_PER_VALUE = 16
_NULLS = ("", "~", "null", "Null", "NULL")
_JSON_LITERAL = re.compile(
    r"true|True|TRUE|false|False|FALSE|-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
)
_KNOWN_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")}
# In `Fix bug #12`, YAML sees a comment. People put a space after the sign when they mean one.
_UNMEANT_COMMENT = re.compile(r"[ \t]+#[^\s#]")


class _Loader(Composer, yaml.CBaseLoader):
    """libyaml's quick parser under Python's composer. libyaml's own composer crashes on deep nesting."""

    def __init__(self, text: str) -> None:
        yaml.CBaseLoader.__init__(self, text)
        Composer.__init__(self)

    def compose_node(self, parent: Node | None, index: Any) -> Node:
        """A node takes far more memory than its text, so a huge list is refused while it is being read."""
        if parent is not None and len(parent.value) >= _MOST_ENTRIES:
            raise unreadable(f"a list or a mapping has over {_MOST_ENTRIES:,} entries", _line(parent))
        return super().compose_node(parent, index)


class YamlReader:
    """Reads the YAML of one job file or folder. Aliases may not make it grow past `most_chars`."""

    def __init__(self, folder: Path, most_chars: int) -> None:
        self._folder = folder
        self._chars_left = most_chars
        self._values_left = 0
        self._text = ""

    def rows(self, text: str) -> Iterator[Row]:
        """The jobs of each document: one job, a list of jobs or prompts, or such a list under `jobs`."""
        self._text = text
        with _faults_by_line(text, first_line=1):
            for document in yaml.compose_all(text, _Loader):
                for node in _job_nodes(document):
                    line = _line(node)
                    try:
                        yield Row("line", line, self._job(node, may_be_prompt=node is not document))
                    except InvalidInput as error:
                        yield Row("line", line, error)

    def front_matter(self, text: str) -> dict[str, Any]:
        """The options at the top of a Markdown file, below its first line."""
        self._text = text
        with _faults_by_line(text, first_line=2):
            node = yaml.compose(text, _Loader)
        if node is None:
            return {}
        return self._job(node, may_be_prompt=False)

    def _job(self, node: Node, *, may_be_prompt: bool) -> dict[str, Any]:
        self._values_left = _MOST_VALUES_PER_JOB
        if isinstance(node, MappingNode):
            nodes = self._pairs(node, depth=0)
        elif isinstance(node, ScalarNode) and may_be_prompt:
            nodes = {"prompt": node}
        else:
            raise InvalidInput("not a mapping of keys to values, such as `priority: 7`")

        cells = []
        for name, value in zip(field_names(nodes), nodes.values(), strict=True):
            self._check_not_cut(name, value)
            cells.append((name, self._cell(value)))
        return read_cells(cells, self._folder)

    def _check_not_cut(self, name: str, node: Node) -> None:
        end: Any = node.end_mark
        if _is_bare(node) and _UNMEANT_COMMENT.match(self._text, end.index):
            raise InvalidInput(f"{name}: YAML would drop all from the '#' on. Put the text in quotes")

    def _cell(self, node: Node) -> Any:
        if isinstance(node, SequenceNode) and all(isinstance(entry, ScalarNode) for entry in node.value):
            return [self._cell(entry) for entry in node.value]
        if isinstance(node, ScalarNode) and not _is_null(node):
            self._count(node, depth=0)
            return node.value
        return self._json(node, depth=0)

    def _json(self, node: Node, depth: int) -> Any:
        if isinstance(node, MappingNode):
            return {key: self._json(value, depth + 1) for key, value in self._pairs(node, depth).items()}
        self._count(node, depth)
        if isinstance(node, SequenceNode):
            return [self._json(entry, depth + 1) for entry in node.value]
        if _is_null(node):
            return None
        if _is_bare(node) and _JSON_LITERAL.fullmatch(node.value):
            return json.loads(node.value.lower())
        return node.value

    def _pairs(self, node: Node, depth: int) -> dict[str, Node]:
        """A mapping's values by key. Its own beat those that it merges with `<<`, of which the first wins."""
        self._count(node, depth)
        if not isinstance(node, MappingNode):
            raise InvalidInput("`<<` takes a mapping, or a list of them")
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key, value in node.value:
            self._count(key, depth)
            if not isinstance(key, ScalarNode):
                raise InvalidInput("a key must be text. Put a value that starts with '{' in quotes")
            if key.value == "<<" and _is_bare(key):
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    merged = self._pairs(source, depth + 1) | merged
            elif key.value in own:
                raise given_twice(key.value)
            else:
                own[key.value] = value
        return merged | own

    def _count(self, node: Node, depth: int) -> None:
        """Every value passes here each time that it is used, which is what stops aliases that multiply."""
        if node.tag not in _KNOWN_TAGS:
            raise InvalidInput(f"YAML takes '{preview(node.tag, 40)}' for a tag. Put the text in quotes")
        self._values_left -= 1
        self._chars_left -= _CHARS_PER_VALUE
        if isinstance(node, ScalarNode):
            self._chars_left -= len(node.value)
        if depth > _MOST_DEPTH:
            raise InvalidInput(f"it is nested over {_MOST_DEPTH} deep")
        if self._values_left < 0:
            raise InvalidInput(f"it has over {_MOST_VALUES_PER_JOB:,} values, with its aliases written out")
        if self._chars_left < 0:
            raise InvalidInput("with its aliases written out, the file is too large (limits.job_file_bytes)")


def _job_nodes(document: Node) -> list[Node]:
    if isinstance(document, MappingNode) and len(document.value) == 1:
        [(key, value)] = document.value
        if isinstance(key, ScalarNode) and key.value.lower() == "jobs":
            document = value
    nodes = document.value if isinstance(document, SequenceNode) else [document]
    return [node for node in nodes if not _is_null(node)]


def _is_bare(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style


def _is_null(node: Node) -> bool:
    return _is_bare(node) and node.value in _NULLS


def _line(node: Node) -> int:
    start: Any = node.start_mark
    return int(start.line) + 1


@contextmanager
def _faults_by_line(text: str, first_line: int) -> Iterator[None]:
    try:
        yield
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        cause = f"not valid YAML: {preview(error.problem or '', 100)}"
        if "mapping values" in cause:
            cause += ". Text with ': ' in it needs quotes"
        raise unreadable(cause, first_line + line) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position)
        raise unreadable("not valid YAML: it holds a control character", first_line + line) from None
    except RecursionError:
        raise InvalidInput(f"The YAML is nested over {_MOST_DEPTH} deep") from None
