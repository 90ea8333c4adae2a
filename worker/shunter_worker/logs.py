"""The worker's log. Its lines can quote an agent or a repository, so they are cleaned before they are written."""

from structlog.typing import EventDict, WrappedLogger

from shunter import logs
from shunter.settings.sections import Settings
from shunter.text import printable
from shunter_worker.redaction import Redactor


def configure(settings: Settings, redactor: Redactor) -> None:
    """Sets up this process's log, with secrets masked in every line, Celery's included."""
    writes_json = logs.writes_json(settings)

    def clean(_logger: WrappedLogger, _method: str, event: EventDict) -> EventDict:
        for name, value in event.items():
            if not isinstance(value, str):
                continue
            text = redactor.mask_all(value)
            if not writes_json:  # JSON escapes control characters itself
                text = printable(text)
            event[name] = text
        return event

    logs.configure(settings, extra_processors=[clean])
