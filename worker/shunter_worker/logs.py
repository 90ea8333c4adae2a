"""The worker's own log: JSON lines, or plain text on a terminal. Celery's messages take the same form."""

import logging
import sys
from typing import Any

import structlog
from structlog.typing import EventDict, Processor

from shunter.settings.sections import Settings
from shunter.text import printable
from shunter_worker.redaction import Redactor


class _Stderr:
    """A log that cannot be written, on a full disk or a closed pipe, must not cost a job."""

    def msg(self, line: str) -> None:
        try:
            sys.stderr.write(line + "\n")
            sys.stderr.flush()
        except (OSError, ValueError):
            pass

    debug = info = warning = error = critical = msg


def configure(settings: Settings, redactor: Redactor) -> None:
    as_json = settings.log_format == "json" or (settings.log_format == "auto" and not sys.stderr.isatty())

    def clean(_: Any, __: str, event: EventDict) -> EventDict:
        for name, value in event.items():
            if isinstance(value, str):
                text = redactor.mask_all(value)
                event[name] = text if as_json else printable(text)
        return event

    steps: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        structlog.processors.format_exc_info,
        clean,
    ]
    plain = structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback)
    render: Processor = structlog.processors.JSONRenderer() if as_json else plain
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    structlog.configure(
        processors=[*steps, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Stderr(),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(render, foreign_pre_chain=steps))
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.captureWarnings(True)
