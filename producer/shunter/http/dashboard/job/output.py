"""A job's raw log, as text."""

from collections.abc import Sequence
from dataclasses import dataclass

from shunter.model.fleet import LogChunk


@dataclass(frozen=True)
class Passage:
    """Consecutive output of one stream in one attempt."""

    attempt: int
    stream: str
    text: str
    omitted_bytes: int
    """How much output before this passage was not kept."""


def passages_of(chunks: Sequence[LogChunk]) -> list[Passage]:
    """The log, with the chunks that follow on from each other joined."""
    groups: list[list[LogChunk]] = []
    for chunk in chunks:
        if groups and _follows_on(chunk, groups[-1][-1]):
            groups[-1].append(chunk)
        else:
            groups.append([chunk])
    return [_joined(chunks) for chunks in groups]


def _follows_on(chunk: LogChunk, previous: LogChunk) -> bool:
    return chunk.attempt == previous.attempt and chunk.stream == previous.stream and not chunk.omitted_bytes


def _joined(chunks: Sequence[LogChunk]) -> Passage:
    first = chunks[0]
    text = "".join(chunk.text for chunk in chunks)
    return Passage(first.attempt, first.stream, text, first.omitted_bytes)


def with_heading(passage: Passage) -> str:
    """A passage as a download has it."""
    heading = f"attempt {passage.attempt}, {passage.stream}"
    if passage.omitted_bytes:
        heading += f", after {passage.omitted_bytes:,} bytes that were not kept"
    text = passage.text.removesuffix("\n")
    return f"--- {heading} ---\n{text}\n"
