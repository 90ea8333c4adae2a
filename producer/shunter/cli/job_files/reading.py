"""Choosing a job file's format, and reading all of its rows."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from shunter.cli import output
from shunter.cli.job_files import from_csv, from_json, from_markdown
from shunter.cli.job_files.from_yaml import YamlReader
from shunter.cli.job_files.rows import MARKDOWN_SUFFIXES, Row, as_text, unreadable
from shunter.cli.options import piped_input
from shunter.errors import InvalidInput
from shunter.settings.limits import Limits
from shunter.text import read_bytes, read_stream

_FORMATS_BY_SUFFIX = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".yaml", ".yml"), "yaml"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys(MARKDOWN_SUFFIXES, "markdown"),
}
_JSON_START = re.compile(r"[\s\ufeff]*+[{\[]")
_JSON_LINE = re.compile(r"^\{", re.MULTILINE)
# After any comments: a directive, a document's start, a list's entry, or a key.
_YAML_START = re.compile(r"(?:\s*+#.*+)*+\s*+(?:%YAML|---|-\s|[\w -]{1,40}:\s)")
# Front matter without a prompt, and text below it.
_MARKDOWN_START = re.compile(r"---[ \t]*\n(?:(?!---|-\s|(?i:prompt|jobs):).*+\n)*+---[ \t]*\n\s*+(?!-|[\w-]+:\s)\S")


def read_jobs(path: Path, limits: Limits) -> list[Row]:
    """The jobs of a file, of a folder, or with `-` of standard input. A row that cannot be read holds its error.

    It stops at one more than `limits.jobs_per_file`, which is enough for the batch to be refused.
    """
    rows = list(islice(_rows(path, limits.job_file_bytes), limits.jobs_per_file + 1))
    if not rows:
        raise InvalidInput(f"{path} holds no jobs")
    return rows


def _rows(path: Path, most_bytes: int) -> Iterator[Row]:
    if str(path) != "-" and path.is_dir():
        return from_markdown.read_folder(path, most_bytes)
    text = _read_text(path, most_bytes)
    if not text or text.isspace():
        return iter(())
    match _FORMATS_BY_SUFFIX.get(path.suffix.lower()) or _format_of(text):
        case "json":
            return from_json.read(text)
        case "csv":
            return from_csv.read(text, path.parent)
        case "yaml":
            return YamlReader(path.parent, most_bytes).rows(text)
        case _:
            return from_markdown.read_one(text, path.name, YamlReader(path.parent, most_bytes))


def _read_text(path: Path, most_bytes: int) -> str:
    try:
        if str(path) == "-":
            return as_text(read_stream(piped_input("job file"), "Standard input", most_bytes), "Standard input")
        return as_text(_read_file(path, most_bytes), str(path))
    except InvalidInput as error:
        if error.code == "too_large":
            error.hint = "Split it, or raise limits.job_file_bytes."
        raise


def _read_file(path: Path, most_bytes: int) -> bytes:
    raw = read_bytes(path, most_bytes)
    if _FORMATS_BY_SUFFIX.get(path.suffix.lower()) != "csv":
        return raw
    converted = from_csv.as_utf8(raw)
    if converted is None:
        return raw
    output.note(f"{path} is not UTF-8, so it is read as Windows-1252", "yellow")
    return converted


def _format_of(text: str) -> str:
    """For standard input, and a name that does not tell, such as the `.txt` of Excel's "Unicode Text"."""
    if _JSON_START.match(text):
        return "json"
    if _MARKDOWN_START.match(text):
        return "markdown"
    if _YAML_START.match(text):
        return "yaml"
    if from_csv.has_header(text):
        return "csv"
    if _JSON_LINE.search(text):  # JSON Lines whose first line is broken
        return "json"
    raise unreadable("not JSON, YAML, or CSV with a column named prompt", 1)
