"""The services that `[notify] urls` names, reached through Apprise. No part of a URL but its scheme leaves here."""

import hashlib
import logging
import re
from importlib.util import find_spec
from urllib.parse import unquote

from shunter.errors import InvalidSettings
from shunter.settings.messages import NotifySettings
from shunter.text import preview
from shunter_worker.notifications.messages import Message
from shunter_worker.redaction import Redactor

SEND_SECONDS = 30
"""The longest that one try takes."""


class Receiver:
    """One URL. Making it calls nothing, and raises `InvalidSettings` if Apprise cannot use the URL."""

    def __init__(self, url: str, place: int) -> None:
        """`place` counts from 1, and names the URL in an error."""
        if not find_spec("apprise"):
            raise InvalidSettings(
                "notify.urls needs the `notify` extra, which is not installed",
                hint="In Shunter's folder, run: pip install '.[notify]'",
                code="missing_extra",
            )
        import apprise  # slow to import, and optional

        logger = logging.getLogger(apprise.LOGGER_NAME)  # its lines can quote a token
        logger.handlers = [logging.NullHandler()]
        logger.propagate = False

        asset = apprise.AppriseAsset(app_id="Shunter", app_desc="Shunter")
        service = apprise.Apprise.instantiate(url, asset=asset)
        if service is None:
            raise InvalidSettings(
                f"URL {place} of notify.urls is not one that Apprise can use",
                hint="It looks like json://chat.example.com/hook. `apprise --details` lists each service's form.",
            )
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
            service.overflow_mode = apprise.OverflowMode.SPLIT  # a message refused as too long would block the rest
        self._apprise = apprise.Apprise(service, asset=asset)
        self._redactor = Redactor(re.split(r"[/:@?&=]", f"{url}/{unquote(url)}"))
        digest = hashlib.sha256(url.encode()).hexdigest()
        self.id = f"{url.partition(':')[0].lower()}-{digest[:8]}"
        """The same on every worker that has this URL, and safe to show."""

    def send(self, message: Message) -> str | None:
        """Returns why the message was not delivered, if it was not."""
        result = self._apprise.notify(
            message.body, message.title, notify_type=message.level, body_format="text", timeout=SEND_SECONDS
        )
        if result:
            return None
        reasons = " ".join(entry.message for entry in result.logs())
        return preview(self._redactor.mask_all(reasons)) or f"Apprise reports {result.status.name.lower()}"


def receivers_of(settings: NotifySettings) -> list[Receiver]:
    """One for each URL, however often it is listed."""
    receivers = [Receiver(url.get_secret_value(), place) for place, url in enumerate(settings.urls, 1)]
    return list({receiver.id: receiver for receiver in receivers}.values())
