"""Markdown prompts: each file is a job, and its front matter holds the options."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shunter.cli import output
from shunter.cli.job_files.from_yaml import YamlReader
from shunter.cli.job_files.rows import MARKDOWN_SUFFIXES, Row, as_text
from shunter.errors import InvalidInput
from shunter.text import preview, read_bytes

_OPENING = re.compile(r"\s*+(?P<fence>---|\+\+\+)[ \t]*\n")
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*$", re.MULTILINE)
_BLANK_LINES = re.compile(r"(?:[ \t]*+\n)*+")


def read_folder(folder: Path, most_bytes: int) -> Iterator[Row]:
    """The folder's own Markdown files, with `2.md` before `10.md`. It says which visible entries it leaves out."""
    try:
        visible = sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=_natural_order)
    except OSError as error:
        raise InvalidInput(f"Cannot read {folder}: {error.strerror}") from None
    left_out = [path.name for path in visible if not _is_prompt(path)]
    if left_out:
        output.note(f"Left out, as they are not Markdown prompts: {preview(', '.join(left_out))}", "yellow")

    yaml_reader = YamlReader(folder, most_bytes)
    total_bytes = 0
    for path in filter(_is_prompt, visible):
        try:
            if not path.is_file():  # reading a named pipe would wait for ever
                raise InvalidInput("it is a broken link, or no ordinary file")
            raw = read_bytes(path)
            total_bytes += len(raw)
            yield Row("file", path.name, _job(as_text(raw, "it"), yaml_reader))
        except InvalidInput as error:
            yield Row("file", path.name, error)
        if total_bytes > most_bytes:
            message = f"{folder} is too large: the limit is {most_bytes:,} bytes (limits.job_file_bytes)"
            raise InvalidInput(message, code="too_large")


def read_one(text: str, name: str, yaml_reader: YamlReader) -> Iterator[Row]:
    """The job of one file."""
    try:
        yield Row("file", name, _job(text, yaml_reader))
    except InvalidInput as error:
        yield Row("file", name, error)


def _is_prompt(path: Path) -> bool:
    """A README describes the folder, and must not be paid for as a job."""
    return path.suffix.lower() in MARKDOWN_SUFFIXES and path.stem.lower() != "readme" and not path.is_dir()


def _natural_order(path: Path) -> tuple[list[int | str], str]:
    parts = re.split(r"([0-9]+)", path.stem.casefold())  # every second part is a number
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], path.name


def _job(text: str, yaml_reader: YamlReader) -> dict[str, Any]:
    options: dict[str, Any] = {}
    opening = _OPENING.match(text)
    if opening:
        if opening["fence"] != "---":
            raise InvalidInput("front matter must be YAML, between two lines of ---")
        closing = _CLOSING.search(text, opening.end())
        if closing is None:
            raise InvalidInput("the front matter has no closing line of ---")
        options = yaml_reader.front_matter(text[opening.end() : closing.start()])
        text = text[closing.end() :]

    prompt = _BLANK_LINES.sub("", text, count=1).rstrip()
    if prompt and "prompt" in options:
        raise InvalidInput("it has a prompt both in its front matter and below it")
    return {"prompt": prompt} | options
