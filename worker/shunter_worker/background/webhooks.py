"""Delivers webhooks, at least once, signed as Standard Webhooks describes."""

import asyncio
import base64
import functools
import random
import ssl
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime

import structlog
from pydantic_core import to_json

from shunter.errors import InvalidInput, InvalidSettings, StoreUnavailable
from shunter.settings.sections import Settings, WebhookSettings
from shunter.store import Store
from shunter.store.connection import retry_while_unavailable
from shunter.store.worker_side.outbox import DueWebhook, Outbox
from shunter.submission.webhook_hosts import check_webhook
from shunter.text import preview
from shunter_worker.redaction import Redactor

log = structlog.get_logger()

_PER_RECEIVER = 16
_IN_ALL = 256
_LONGEST_WAIT_SECONDS = 3600
_SHORTEST_KEY_BYTES = 16
_PARTING_SECONDS = 3
_GONE = 410


@dataclass(frozen=True)
class Fault:
    message: str
    status: int | None = None
    retry_after_seconds: float = 0


def signing_key(settings: WebhookSettings) -> bytes:
    """Empty if this worker allows no host, and so signs nothing."""
    if not settings.allowed_hosts:
        return b""
    text = settings.secret.get_secret_value().strip().removeprefix("whsec_").rstrip("=") if settings.secret else ""
    try:
        key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < _SHORTEST_KEY_BYTES:
        raise InvalidSettings(
            f"webhooks.allowed_hosts needs webhooks.secret: whsec_ and at least {_SHORTEST_KEY_BYTES} bytes in base64",
            hint='Make one with: export SHUNTER_WEBHOOKS__SECRET="whsec_$(openssl rand -base64 32)"',
        )
    return key


def next_try_seconds(fault: Fault, tries: int, settings: WebhookSettings, chance: float) -> float | None:
    """None means give up. `chance`, from 0 to 1, spreads out the tries that failed together."""
    if tries >= settings.attempts or fault.status == _GONE:
        return None
    backoff = settings.backoff_seconds * 2.0 ** (tries - 1) * (1 + chance / 5)
    return min(max(backoff, fault.retry_after_seconds), max(_LONGEST_WAIT_SECONDS, settings.backoff_seconds))


class WebhookSender:
    """Each delivery has a thread, and takes no slot from the agents."""

    def __init__(self, settings: Settings, store: Store, redactor: Redactor) -> None:
        self._settings = settings.webhooks
        self._key = signing_key(settings.webhooks)
        self._lease_seconds = settings.webhooks.timeout_seconds + settings.lease_seconds
        self._fleet = store.fleet
        self._outbox = Outbox(store.database)
        self._redactor = redactor
        self._threads: dict[threading.Thread, str] = {}
        self._parting = False

    def dispatch(self) -> None:
        """Starts on what is due, as far as there is room."""
        self._threads = {thread: origin for thread, origin in self._threads.items() if thread.is_alive()}
        for origin in filter(self._is_ours, self._outbox.due_origins()):
            room = min(_PER_RECEIVER - [*self._threads.values()].count(origin), _IN_ALL - len(self._threads))
            for _ in range(room):
                if not (notice := self._outbox.claim(origin, self._lease_seconds)):
                    break
                thread = threading.Thread(target=self._serve, args=[origin, notice], name="webhook", daemon=True)
                thread.start()
                self._threads[thread] = origin

    def close(self) -> None:
        """Tells of the last jobs if that is quick. The rest stays in the store, for any worker."""
        self._parting = True
        try:
            self.dispatch()
        except (StoreUnavailable, InvalidSettings):
            return
        give_up_at = time.monotonic() + _PARTING_SECONDS
        for thread in list(self._threads):
            thread.join(max(0, give_up_at - time.monotonic()))

    def _is_ours(self, origin: str) -> bool:
        """A host that only other workers allow is left to them. If none does, we take it, so that it fails visibly."""
        if not _refusal(origin, self._settings.allowed_hosts):
            return True
        return all(_refusal(origin, worker.catalog.webhook_hosts) for worker in self._fleet.workers()[0])

    def _serve(self, origin: str, notice: DueWebhook | None) -> None:
        try:
            while notice:
                fault = _refusal(notice.delivery.url, self._settings.allowed_hosts) or self._send(notice)
                self._record(origin, notice, fault)
                notice = None if self._parting else self._outbox.claim(origin, self._lease_seconds)
        except StoreUnavailable as error:  # the lease brings it back
            log.warning("webhook_not_recorded", receiver=origin, error=error.message)

    def _send(self, notice: DueWebhook) -> Fault | None:
        from standardwebhooks import Webhook

        job, now = notice.job, datetime.now(UTC)
        try:
            body = to_json({"type": f"job.{job.state}", "timestamp": job.ended_at, "data": job})
            headers = {
                "content-type": "application/json",
                "user-agent": "shunter",
                "webhook-id": notice.id,
                "webhook-timestamp": str(int(now.timestamp())),
                "webhook-signature": Webhook(self._key).sign(notice.id, now, body.decode()),
            }
            return asyncio.run(_post(notice.delivery.url, headers, body, self._settings.timeout_seconds))
        except TimeoutError:
            return Fault(f"No answer within {self._settings.timeout_seconds:g} s")
        except Exception as error:  # whatever the cause, the try counts and is shown, so that tries come to an end
            return Fault(preview(self._redactor.mask_all(f"{type(error).__name__}: {error}")).removesuffix(":"))

    def _record(self, origin: str, notice: DueWebhook, fault: Fault | None) -> None:
        tries = notice.delivery.attempts
        again = next_try_seconds(fault, tries, self._settings, random.random()) if fault else None
        if not retry_while_unavailable(
            lambda: self._outbox.settle(notice, fault.message if fault else None, again), 30
        ):
            return
        context = {"job_id": notice.job.id, "receiver": origin, "tries": tries}  # the rest of a URL may be a secret
        if fault is None:
            log.info("webhook_delivered", **context)
        elif again is None:
            log.error("webhook_failed", **context, error=fault.message)
        else:
            log.warning("webhook_retrying", **context, error=fault.message, seconds=round(again, 1))


def _refusal(url: str, allowed_hosts: tuple[str, ...]) -> Fault | None:
    try:
        check_webhook(url, allowed_hosts)
    except InvalidInput as error:
        return Fault(preview(error.message))
    return None


async def _post(url: str, headers: dict[str, str], body: bytes, seconds: float) -> Fault | None:
    """A coroutine, since only cancellation bounds the whole exchange: httpx's timeouts start again at every byte."""
    import httpx

    async with (
        httpx.AsyncClient(verify=_certificates(), follow_redirects=False, timeout=None) as client,
        asyncio.timeout(seconds),
        client.stream("POST", url, headers=headers, content=body) as response,  # whose body is never read
    ):
        if response.is_success:
            return None
        note = " (redirects are not followed)" if response.is_redirect else ""
        stated = response.headers.get("retry-after", "")
        status = response.status_code
        return Fault(f"HTTP {status}{note}", status, float(stated) if stated.isascii() and stated.isdigit() else 0)


@functools.cache
def _certificates() -> ssl.SSLContext:
    import httpx

    return httpx.create_ssl_context()
