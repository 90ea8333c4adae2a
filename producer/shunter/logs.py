"""The log of a long-running process, on standard error: JSON lines, or plain text on a terminal."""

import json
import logging
import sys
from collections.abc import Sequence

import structlog
from structlog.typing import Processor

from shunter.settings.sections import Settings


def writes_json(settings: Settings) -> bool:
    """Whether the log is JSON lines, and not plain text for a person."""
    if settings.log_format == "auto":
        return not sys.stderr.isatty()
    return settings.log_format == "json"


def configure(settings: Settings, extra_processors: Sequence[Processor] = ()) -> None:
    """Sets up this process's log. Libraries' messages and Python's warnings take the same form as our own.

    `extra_processors` see every line last, with its traceback already turned into text.
    """
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    processors: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        structlog.processors.format_exc_info,
        *extra_processors,
    ]
    renderer = _renderer(settings)
    structlog.configure(
        processors=[*processors, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _StderrLogger(),
        cache_logger_on_first_use=True,
    )

    # Libraries log through the standard library. Below a warning, their lines would drown ours.
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(renderer, foreign_pre_chain=processors))
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.captureWarnings(True)


def _renderer(settings: Settings) -> Processor:
    if writes_json(settings):
        encode = json.JSONEncoder(default=repr).encode  # structlog's own would make an encoder for each line
        return lambda _logger, _method, event: encode(event)
    return structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback)


class _StderrLogger:
    """Drops a line that it cannot write. structlog's own raises, so a full disk or a closed pipe would cost a job."""

    def msg(self, line: str) -> None:
        try:
            sys.stderr.write(line + "\n")
            sys.stderr.flush()
        except (OSError, ValueError):
            pass

    debug = info = warning = error = critical = msg
